package stacks

import (
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Resolved is a valid description whose references have been read. It holds secrets.
type Resolved struct {
	// Name is the cluster's name.
	Name string
	// Frozen is the description with each plain value filled in. Secrets and credentials are still
	// references, so it can be stored, and resolved again later to the same plain values.
	Frozen Cluster

	// literal is the description with every reference that could be read replaced by its value.
	literal Cluster
	// read holds the value of each such reference, by its slot's key.
	read map[string]pulumi.Input
	// secretPaths holds the slots whose values are secret because of where they were read from.
	secretPaths map[string]bool
	// secrets are the texts that Redact masks.
	secrets []string
	// hasUnread says that some reference was not read.
	hasUnread bool
	// hasUnreadValues says that one of those is a value, which manifests may use.
	hasUnreadValues bool
	// substitutesSecrets says that Flux substitutes a secret into manifests.
	substitutesSecrets bool
	// syncStack keeps what the sync stack's program registers. It may be nil.
	syncStack *recording
}

// withSecretsMarked returns the description for a Pulumi program, with each secret value marked as one.
func (r *Resolved) withSecretsMarked() Cluster {
	mark := func(s slot, in pulumi.Input) pulumi.Input {
		for depth := range s.at {
			ancestor := slot{at: s.at[:depth+1]}
			if r.secretPaths[ancestor.key()] {
				return pulumi.ToSecret(in)
			}
		}
		return in
	}
	hasNoSecret := func(s slot) bool {
		key := s.key()
		for path := range r.secretPaths {
			if strings.HasPrefix(path, key) || strings.HasPrefix(key, path) {
				return false
			}
		}
		return true
	}
	return rewriter{change: mark, canSkip: hasNoSecret}.apply(r.literal)
}

// withLiteral returns a copy with other settings.
func (r *Resolved) withLiteral(c Cluster) *Resolved {
	changed := *r
	changed.literal = c
	changed.syncStack = new(recording)
	return &changed
}

// Redact masks the cluster's secrets in text from elsewhere, such as an error.
func (r *Resolved) Redact(text string) string { return redact.Mask(text, r.secrets) }

// LacksSecretValues reports whether a secret value was not read, so that Redact cannot mask it.
func (r *Resolved) LacksSecretValues() bool { return r.hasUnreadValues }

// RedactReport is Redact for a message from Flux, which may also quote a secret of an earlier run. If any
// reference was not read, a secret could go unnoticed, so the result is empty.
func (r *Resolved) RedactReport(text string) string {
	if r.hasUnread {
		return ""
	}
	if r.substitutesSecrets {
		text = redact.Values(text)
	}
	return r.Redact(text)
}

// Syncs returns the syncs as they will be written, with the cluster's values and all defaults. Every input
// is a literal, including the secrets.
func (r *Resolved) Syncs() gitops.Syncs {
	syncs := r.literal.syncs().WithDefaults(r.Namespace())
	access := r.AWSAccess()
	for name, sync := range syncs {
		sync.ReadAs = access
		syncs[name] = sync
	}
	return syncs
}

// Namespace returns the namespace that Flux runs in.
func (r *Resolved) Namespace() string {
	return flux.ExistingInstall(&r.literal.Flux.InstallArgs).Namespace()
}

// ManagesFlux reports whether fluxfleet installs and uninstalls Flux on the cluster.
func (r *Resolved) ManagesFlux() bool { return r.literal.kind().managesFlux(r.literal) }

// Controllers returns the names of the Deployments that fluxfleet's installation of Flux must have.
func (r *Resolved) Controllers() []string {
	if !r.ManagesFlux() {
		return nil
	}
	install := r.literal.install()
	var names []string
	for _, controller := range flux.Controllers() {
		if install.Runs(controller) {
			names = append(names, string(controller))
		}
	}
	// A file of manifests is only certain to have the first two, which every sync needs.
	if install.Manifests != "" && len(names) > 2 {
		return names[:2]
	}
	return names
}

// CloudID returns the cluster's ID in its cloud. It is empty for a cluster without one.
func (r *Resolved) CloudID() string {
	id, _ := r.literal.kind().cloudID(r.literal).(pulumi.String)
	return string(id)
}

// Kubeconfig returns how the cluster's API server is reached. The result is false for a kind of cluster that
// is reached in another way.
func (r *Resolved) Kubeconfig() (fleetstack.Kubeconfig, bool) {
	return r.literal.kind().kubeconfig(r.literal)
}
