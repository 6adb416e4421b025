package doctor

import (
	"context"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// prerequisites checks what clusters have in common, and keeps each finding once. It is safe for concurrent use.
type prerequisites struct {
	pulumi engine.Pulumi

	// checking guards resolver.
	checking sync.Mutex
	resolver pin.Resolver

	mu       sync.Mutex
	findings map[string]Finding
}

// add keeps a finding that was made for one cluster, without that cluster's secrets.
func (p *prerequisites) add(r *stacks.Resolved, finding Finding) {
	p.mu.Lock()
	defer p.mu.Unlock()
	finding.Message = r.Redact(finding.Message)
	p.findings[finding.Subject+finding.Message] = finding
}

// check checks the providers, the Flux manifests and the sources that one cluster needs.
func (p *prerequisites) check(ctx context.Context, kind cluster.Kind, r *stacks.Resolved) {
	p.checking.Lock()
	defer p.checking.Unlock()
	add := func(subject, success string, err error) { p.add(r, newFinding(subject, success, err)) }

	for _, plugin := range cluster.Plugins(kind, r) {
		name, version := plugin.Name, plugin.Version
		message := "is installed"
		if !p.pulumi.HasPlugin(name, version) {
			message = version + " is missing; the first rollout will download it, or run `pulumi plugin install resource " + name + " " + version + "`"
		}
		add("provider "+name, message, nil)
	}
	if r.ManagesFlux() && !r.Frozen.Traits().CloudInstallsFlux {
		_, err := r.StackFingerprint(ctx, fleetstack.Flux, nil) // it loads the manifests
		add("release", "Flux manifests are available", err)
	}
	for name, source := range r.Syncs() {
		if pin.Pinnable(source) {
			revision, err := p.resolver.Resolve(ctx, name, source, "")
			add("source "+name, "is at "+health.Short(revision.Hash), err)
		}
	}
}
