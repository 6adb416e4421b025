package stacks

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Resolve reads the description's references and validates the result. It reports every problem. Along with
// problems it returns what it could read, which may only be used to look for further problems.
func (c Cluster) Resolve(ctx context.Context, name string, sources Sources) (*Resolved, error) {
	var problems problem.List
	problems.Include(nil, c.checkInputs())
	r, err := c.resolve(ctx, name, sources, &problems)
	if err != nil {
		return nil, err
	}
	return r, problems.Err()
}

// ResolveAccess is Resolve for a caller that only inspects the cluster or uninstalls Flux from it. It ignores
// every problem that does not prevent reaching the cluster, so the caller needs none of the cluster's secrets.
func (c Cluster) ResolveAccess(ctx context.Context, name string, sources Sources) (*Resolved, error) {
	var problems problem.List
	r, err := c.resolve(ctx, name, sources, &problems)
	if err != nil {
		return nil, err
	}
	problems = slices.DeleteFunc(problems, func(p problem.Problem) bool {
		preventsAccess := len(p.Path) == 0 || slices.Contains(c.kind().accessPaths(), p.Path.String())
		return !preventsAccess
	})
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return r, nil
}

// Unresolved is Resolve for a caller that only needs the names of the resources. It reads no reference, and checks nothing.
func (c Cluster) Unresolved(name, dir string) *Resolved {
	return &Resolved{Name: name, literal: c.relativeTo(dir)}
}

// resolve adds the description's problems to problems. It returns an error only for a failure that is not the
// description's fault, such as an outage.
func (c Cluster) resolve(ctx context.Context, name string, sources Sources, problems *problem.List) (*Resolved, error) {
	r := &Resolved{Name: name, syncStack: new(recording), secretPaths: map[string]bool{}, read: map[string]pulumi.Input{}}
	plainValues := map[string]pulumi.Input{}
	var outage error
	var literalHelmValues pulumi.Map // set aside, since none of the passes below has anything to do in them
	if isLiteralData(c.HelmValues) {
		literalHelmValues = c.HelmValues
		c.HelmValues = nil
	}
	r.literal = c.withManifestsIn(sources.Dir).rewriteExceptData(func(s slot, in pulumi.Input) pulumi.Input {
		in = s.relativeTo(sources.Dir, in)
		ref, isReference := in.(Reference)
		isOfflineKubeconfig := s.path && sources.Output == nil
		if !isReference || isOfflineKubeconfig || outage != nil {
			return in
		}
		value, isSecret, err := r.readReference(ctx, sources, s, ref)
		if err == nil {
			if !isSecret && !s.credential {
				plainValues[s.key()] = value
			}
			return value
		}

		r.hasUnread = true
		r.hasUnreadValues = r.hasUnreadValues || !s.text
		switch {
		case sources.AllowMissingSecrets && (s.secret || s.credential):
		case errors.Is(err, problem.ErrInvalid):
			problems.Include(s.at, err)
		case !errors.Is(err, errNotRead):
			outage = err
		}
		return ref
	})
	if outage != nil {
		return nil, outage
	}
	r.Frozen = c.rewriteExceptData(func(s slot, in pulumi.Input) pulumi.Input {
		if value, isPlain := plainValues[s.key()]; isPlain {
			return value
		}
		return in
	})
	r.Frozen.setImageUpdateBranches()
	if literalHelmValues != nil {
		r.literal.HelmValues = literalHelmValues
		r.Frozen.HelmValues = literalHelmValues
	}

	if path := r.literal.Flux.Manifests; path != "" && !release.IsURL(path) {
		_, err := release.Manifests(ctx, path)
		problems.Include(problem.Path{"flux", "manifests"}, err)
	}
	problems.Include(nil, r.literal.validate(name))
	*problems = problems.Map(r.Redact)
	return r, nil
}

// readReference reads the reference in one slot, and remembers the value and whether it is a secret.
func (r *Resolved) readReference(ctx context.Context, sources Sources, s slot, ref Reference) (value pulumi.Input, isSecret bool, err error) {
	read, err := sources.read(ctx, s.at, ref)
	if err != nil {
		return nil, false, err
	}
	value, err = s.convert(ref, read.node)
	if err != nil {
		return nil, false, err
	}
	r.read[s.key()] = value

	// Helm values are stored in a Secret, so a variable or a file among them may well be a secret too.
	mayBeHelmSecret := s.inHelmValues() && ref.Stack == "" && !ref.isVersion()
	isSecret = read.secret || s.holdsSecret(value) || mayBeHelmSecret
	if isSecret {
		r.secretPaths[s.key()] = true
		r.substitutesSecrets = r.substitutesSecrets || !s.text
		r.secrets = append(r.secrets, scalarsOf(read.node)...)
	}
	return value, isSecret, nil
}

// setImageUpdateBranches makes explicit the branch that each sync's image updates commit to. Pinning may
// replace the sync's own branch, which is the default, and the updates must not move with it. It modifies
// the syncs in place, so c must have its own.
func (c Cluster) setImageUpdateBranches() {
	for name, sync := range c.Syncs {
		if sync.ImageUpdates != nil {
			withDefaults := gitops.Syncs{name: sync}.WithDefaults("")[name]
			sync.ImageUpdates.Branch = withDefaults.ImageUpdates.Branch
		}
	}
}

// convert returns what was read from a reference in the form that the slot takes.
func (s slot) convert(ref Reference, n *yaml.Node) (pulumi.Input, error) {
	isScalar := n.Kind == yaml.ScalarNode
	switch {
	case yamlfile.IsNull(n):
		return nil, problem.Errorf("the %s has no value; give it one", ref)
	case isScalar && n.Value == "" && (s.secret || s.text):
		return nil, problem.Errorf("the %s is empty; give it a value", ref)
	case isScalar && (s.text || !s.data):
		return pulumi.String(n.Value), nil
	case s.text:
		return nil, problem.Errorf("the %s is a list or a map, but this key takes text; refer to a single value", ref)
	}
	return dataOf(n, nil, func(*yaml.Node, problem.Path) pulumi.Input { return nil }), nil
}

// scalarsOf returns every scalar in a tree, except the keys of maps.
func scalarsOf(n *yaml.Node) []string {
	texts := []string{n.Value}
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if !isKey {
			texts = append(texts, scalarsOf(child)...)
		}
	}
	return texts
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
