package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Finding is the result of one of Doctor's checks.
type Finding struct {
	// Subject is what was checked, such as "backend" or "cluster dev".
	Subject string `json:"subject"`
	// OK says that it would not stop a rollout.
	OK bool `json:"ok"`
	// Message says what was found and, if need be, what to do. It holds no secret.
	Message string `json:"message"`
}

func finding(subject, fine string, err error) Finding {
	if err != nil {
		return Finding{subject, false, err.Error()}
	}
	return Finding{subject, true, fine}
}

// Doctor checks all that a rollout needs, and goes on past each failure: the description, Pulumi and its
// providers, the backend, and each cluster's references, credentials and sources, and any Flux
// that already runs there. It changes nothing.
func (d *Driver) Doctor(ctx context.Context) []Finding {
	description := d.fleet.Validate()
	version, err := engine.Present()
	findings := []Finding{
		finding("fleet", "is valid", description),
		finding("pulumi", cmp.Or(version, "is not on PATH; the first rollout will download it"), err),
	}
	if description != nil {
		return findings
	}
	known, err := d.known(ctx)
	if err = cmp.Or(err, d.fleet.Each(nil, nil, d.home.Check(len(known) > 0))); err == nil && version != "" && d.home.HasBackend() {
		err = engine.New(&d.cli, d.home.Engine()).Ping(ctx)
	}
	if err == nil && version != "" {
		_, err = d.fingerprintKey(ctx)
	}
	findings = append(findings, finding("backend", "can be used", err))

	e := &examination{Driver: d, sources: d.sources(), pins: pin.Resolver{Env: d.env}, shared: map[string]Finding{}}
	names := d.fleet.Names()
	clusters := make([]Finding, len(names))
	var work errgroup.Group
	work.SetLimit(lookConcurrency)
	for i, name := range names {
		work.Go(func() error {
			clusters[i] = e.cluster(ctx, name, known[name])
			return nil
		})
	}
	_ = work.Wait() // each failure is a finding
	for _, key := range slices.Sorted(maps.Keys(e.shared)) {
		findings = append(findings, e.shared[key])
	}
	return append(findings, clusters...)
}

// examination says once what clusters have in common.
type examination struct {
	*Driver
	sources stacks.Sources

	mu     sync.Mutex
	pins   pin.Resolver
	shared map[string]Finding
}

func (e *examination) cluster(ctx context.Context, name string, known rulebook.Cluster) Finding {
	subject, c := "cluster "+name, e.fleet.Clusters[name]
	r, err := c.Resolve(ctx, name, fromAfar(e.sources, c))
	if err != nil {
		return finding(subject, "", err)
	}
	if e.needsOf(ctx, r); !e.isNear(c) {
		return finding(subject, "is left to the workers of the task queue "+c.TaskQueue, nil)
	}
	reached := &contact{resolved: r}
	if err = e.reach(ctx, reached, known); errors.Is(err, errUnreachable) {
		err = fmt.Errorf("%w; check the network and your sign-in, as with kubectl, az or aws", err)
	} else if cluster, hasAPI := reached.cluster.(interface{ IsAdmin(context.Context) bool }); err == nil && hasAPI && r.ManagesFlux() && !cluster.IsAdmin(ctx) {
		err = errors.New("this account may not install Flux; use one that is cluster-admin, or set flux.install to false")
	}
	var running advice
	if err == nil {
		running, err = e.adviseOnRunningFlux(ctx, reached, known.Target != nil)
	}
	switch {
	case err != nil:
		return Finding{subject, false, reached.redact(err.Error())}
	case running.message == "":
		return Finding{subject, true, "answers"}
	default:
		return Finding{subject, !running.stops, "answers; " + reached.redact(running.message)}
	}
}

func (e *examination) needsOf(ctx context.Context, r *stacks.Resolved) {
	e.mu.Lock()
	defer e.mu.Unlock()
	note := func(f Finding) {
		f.Message = r.Redact(f.Message)
		e.shared[f.Subject+f.Message] = f
	}
	for name, version := range r.Plugins() {
		message := version + " is missing; the first rollout will download it, or run `pulumi plugin install resource " + name + " " + version + "`"
		if engine.HasPlugin(name, version) {
			message = "is installed"
		}
		note(finding("provider "+name, message, nil))
	}
	if r.ManagesFlux() && r.Frozen.AKS == nil {
		_, err := r.Fingerprint(ctx, fleetstack.Flux, nil)
		note(finding("release", "Flux manifests are available", err))
	}
	for name, sync := range r.Syncs() {
		if pin.Pinnable(sync) {
			revision, err := e.pins.Resolve(ctx, name, sync, "")
			note(finding("source "+name, "is at "+health.Short(revision.Hash), err))
		}
	}
}
