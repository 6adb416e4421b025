package stacks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Resolved is a valid description whose references have been read. It holds secrets.
type Resolved struct {
	// Name is the cluster's name.
	Name string
	// Frozen is the description with each plain value filled in. Secrets and credentials are still
	// references, so it can be stored, and resolved again to the same values.
	Frozen Cluster

	literal Cluster
	// tainted holds the paths of inputs that are secret by origin, whatever their place says.
	tainted map[string]bool
	secrets []string
	// read holds what each reference refers to, by its path.
	read map[string]pulumi.Input
	// incomplete says that some reference is unread.
	incomplete bool
	// lacksSecretValues says that one of those is a value, which manifests may use.
	lacksSecretValues bool
	// substitutesSecrets says that a secret goes into manifests.
	substitutesSecrets bool
}

// Resolve reads the description's references, and checks it whole. It reports every mistake, and
// with them returns what it could read, which is fit only for finding more.
func (c Cluster) Resolve(ctx context.Context, name string, sources Sources) (*Resolved, error) {
	var problems problem.List
	problems.Include(nil, c.checkInputs())
	r, err := c.resolve(ctx, name, sources, &problems)
	return r, cmp.Or(err, problems.Err())
}

// Reach is Resolve for looking at a cluster, or emptying it. It minds only the mistakes that would
// keep it from reaching the cluster, so nobody needs the cluster's secrets for that.
func (c Cluster) Reach(ctx context.Context, name string, sources Sources) (*Resolved, error) {
	var problems problem.List
	r, err := c.resolve(ctx, name, sources, &problems)
	problems = slices.DeleteFunc(problems, func(p problem.Problem) bool { return !hindersReach(p.Path) })
	if err = cmp.Or(err, problems.Err()); err != nil {
		return nil, err
	}
	return r, nil
}

func hindersReach(at problem.Path) bool {
	return len(at) == 0 || slices.Contains([]string{"kubernetes.kubeconfig", "aks.cluster", "eks.cluster", "eks.kubeconfig"}, at.String())
}

// resolve adds the description's mistakes to problems. Its error is any other failure.
func (c Cluster) resolve(ctx context.Context, name string, sources Sources, problems *problem.List) (*Resolved, error) {
	r := &Resolved{Name: name, tainted: map[string]bool{}, read: map[string]pulumi.Input{}}
	frozen := map[string]pulumi.Input{}
	var failure error
	r.literal = c.relativeTo(sources.Dir).rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		ref, isReference := in.(Reference)
		if !isReference || failure != nil || s.path && sources.Output == nil {
			return in
		}
		read, err := sources.read(ctx, ref)
		if err == nil {
			in, err = s.fill(ref, read.node)
		}
		switch {
		case err != nil && sources.Elsewhere && (s.secret || s.credential):
		case errors.Is(err, problem.ErrInvalid):
			problems.Include(s.at, err)
		case err != nil && !errors.Is(err, errUnread):
			failure = err
		// Helm values are kept in a Secret, so a variable or a file among them may well be one.
		case err == nil && (read.secret || s.holdsSecret(in) || s.inHelmValues() && ref.Stack == ""):
			r.tainted[s.key()] = true
			r.substitutesSecrets = r.substitutesSecrets || !s.text
			r.secrets = append(r.secrets, scalarsOf(read.node)...)
		case err == nil && !s.credential:
			frozen[s.key()] = in
		}
		if err != nil {
			r.incomplete, r.lacksSecretValues = true, r.lacksSecretValues || !s.text
			return ref
		}
		r.read[s.key()] = in
		return in
	})
	if failure != nil {
		return nil, failure
	}
	if path := r.literal.Flux.Manifests; path != "" && !release.IsURL(path) {
		_, err := release.Manifests(ctx, path)
		problems.Include(problem.Path{"flux", "manifests"}, err)
	}
	problems.Include(nil, r.literal.validate(name))
	*problems = problems.Map(r.Redact)
	r.Frozen = c.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		if value, isFrozen := frozen[s.key()]; isFrozen {
			return value
		}
		return in
	})
	r.Frozen.keepUpdatedBranches()
	return r, nil
}

// keepUpdatedBranches spells out the branch that each sync's image updates commit to, in a deep copy.
// Pinning a sync may replace its own branch, and the updates must not follow it there.
func (c Cluster) keepUpdatedBranches() {
	for name, sync := range c.Syncs {
		if sync.ImageUpdates != nil {
			sync.ImageUpdates.Branch = gitops.Syncs{name: sync}.WithDefaults("")[name].ImageUpdates.Branch
		}
	}
}

// fill returns what was read in the form that the slot takes.
func (s slot) fill(ref Reference, n *yaml.Node) (pulumi.Input, error) {
	isScalar := n.Kind == yaml.ScalarNode
	switch {
	case yamlfile.IsNull(n):
		return nil, problem.Errorf("the %s has no value; give it one", ref)
	case isScalar && n.Value == "" && (s.secret || s.text):
		return nil, problem.Errorf("the %s is empty; give it a value", ref)
	case isScalar && (s.text || !s.data):
		return pulumi.String(n.Value), nil
	case s.text:
		return nil, problem.Errorf("the %s is a list or a map, and text belongs here; refer to a single value", ref)
	}
	return dataOf(n, nil, func(*yaml.Node, problem.Path) pulumi.Input { return nil }), nil
}

func scalarsOf(n *yaml.Node) []string {
	texts := []string{n.Value}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			texts = append(texts, scalarsOf(child)...)
		}
	}
	return texts
}

// marked returns the description as a program gets it, with Pulumi's mark on what is secret by origin.
func (r *Resolved) marked() Cluster {
	return r.literal.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		for depth := range s.at {
			if r.tainted[slot{at: s.at[:depth+1]}.key()] {
				return pulumi.ToSecret(in)
			}
		}
		return in
	})
}

// Redact masks the cluster's secrets in text that came from elsewhere, such as an error.
func (r *Resolved) Redact(text string) string { return redact.Mask(text, r.secrets) }

// LacksSecretValues reports whether a secret value was left unread, so that Redact cannot find it.
func (r *Resolved) LacksSecretValues() bool { return r.lacksSecretValues }

// RedactReport is Redact for what Flux said, which may also quote a secret of an earlier run. If a
// reference was left unread, so that a secret could go unnoticed, nothing is left of it.
func (r *Resolved) RedactReport(text string) string {
	switch {
	case r.incomplete:
		return ""
	case r.substitutesSecrets:
		text = redact.Values(text)
	}
	return r.Redact(text)
}

// Syncs returns the syncs as they will be carried: with the cluster's values and every default.
// Each input is a literal, secrets too.
func (r *Resolved) Syncs() gitops.Syncs { return r.literal.syncs().WithDefaults(r.Namespace()) }

// Namespace returns the namespace that Flux runs in.
func (r *Resolved) Namespace() string {
	return flux.ExistingInstall(&r.literal.Flux.InstallArgs).Namespace()
}

// ManagesFlux reports whether the controllers, or the extension, are ours to install and remove.
func (r *Resolved) ManagesFlux() bool {
	return r.literal.Flux.Managed() && (r.literal.AKS == nil || !r.literal.AKS.Extension.Existing)
}

// Controllers returns the Deployments that our own install must have.
func (r *Resolved) Controllers() (names []string) {
	install := r.literal.install()
	for _, c := range flux.Controllers() {
		// Of ready manifests, only the two that every sync needs are certain.
		if r.ManagesFlux() && install.Runs(c) && (install.Manifests == "" || len(names) < 2) {
			names = append(names, string(c))
		}
	}
	return names
}

// CloudID returns the cluster's ID in its cloud, or nothing.
func (r *Resolved) CloudID() string {
	var id pulumi.String
	if r.literal.AKS != nil {
		id, _ = r.literal.AKS.Cluster.(pulumi.String)
	} else if r.literal.EKS != nil {
		id, _ = r.literal.EKS.Cluster.(pulumi.String)
	}
	return string(id)
}

// Kubeconfig returns how the cluster is reached: a file's path or the kubeconfig's text, both empty
// for the ambient one, and the context.
func (r *Resolved) Kubeconfig() (path, text, context string) {
	k := r.literal.Kubernetes
	if e := r.literal.EKS; e != nil {
		k = &Kubernetes{e.Kubeconfig, e.Context}
	}
	given, _ := k.Kubeconfig.(pulumi.String)
	if isKubeconfigText(string(given)) {
		return "", string(given), k.Context
	}
	return string(given), "", k.Context
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
