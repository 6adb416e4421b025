package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fluxfleet/fluxfleet/automation/internal/azureflux"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// inspector builds what clusters would run. It is safe for concurrent use.
type inspector struct {
	*Driver
	checkouts *pin.Checkouts
	builder   diff.Builder
	// heads finds what the syncs that follow their source have now. Resolving guards it.
	heads     pin.Resolver
	resolving sync.Mutex
	// withDiffs asks for the diffs beside the pre-checks.
	withDiffs bool
	// skipsChecks leaves only the check for deletions, and lets that go unchecked if it cannot run.
	skipsChecks bool
}

// build returns what Flux would apply for a pinned description, and our own objects. A revision that cannot be
// downloaded is among the failures, unless only the clusters are expected to read its source.
func (i *inspector) build(ctx context.Context, r *stacks.Resolved, target *rulebook.Target) (diff.Result, []*diff.Object, error) {
	resources, err := r.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return diff.Result{}, nil, err
	}
	strict := r.Frozen.Flux.StrictSubstitution
	in := diff.Input{Ours: objectsOf(resources), Checkouts: map[string]string{}, Lenient: strict != nil && !*strict}
	if i.options.Extra != nil {
		in.Supplied = i.options.Extra.Outputs
	}
	if aks := r.Frozen.AKS; aks != nil {
		in.Confined = r.ManagesFlux() && (aks.Extension.MultiTenancy == nil || *aks.Extension.MultiTenancy)
		for _, o := range azureflux.Objects(resources) {
			in.Ours = append(in.Ours, &diff.Object{Object: o})
		}
	}
	var failures []string
	syncs := r.Syncs()
	for _, name := range slices.Sorted(maps.Keys(syncs)) {
		sync := syncs[name]
		revision, pinned := target.Revisions[name]
		if !pinned || sync.Git == nil && sync.OCI == nil || sync.OCI != nil && sync.OCI.Layer != nil {
			continue
		}
		switch dir, err := i.checkouts.Dir(ctx, sync, revision.Hash); {
		case err == nil:
			in.Checkouts[diff.Name(sync.SourceKind(), sync.Namespace, sync.ObjectName)] = dir
		case pin.IsMissing(err):
			failures = append(failures, fmt.Sprintf("sync %s: its source has no revision %s; push it, or correct it", name, health.Short(revision.Hash)))
		case pin.IsClusterOnly(sync, revision, err), r.Frozen.TaskQueue != "" && pin.HasNoAccess(err): // the build notes these
		default:
			failures = append(failures, fmt.Sprintf("sync %s: cannot download %s to check it: %v; try again once the source and this machine's temporary folder work", name, health.Short(revision.Hash), err))
		}
	}
	result := i.builder.Build(in)
	result.Failures = slices.Concat(failures, result.Failures)
	return result, in.Ours, nil
}

func objectsOf(resources []stacks.Resource) (objects []*diff.Object) {
	for _, r := range resources {
		if r.Inputs["kind"] != nil && r.Inputs["metadata"] != nil {
			objects = append(objects, &diff.Object{Object: r.Inputs})
		}
	}
	return objects
}

// hasAPI is a cluster that is reached through its API server.
type hasAPI interface{ Config() *rest.Config }

// live returns a way to compare with what a cluster runs. If this machine is not expected to reach its API
// server, or that is down, it says why not. It fails for a cluster that is not the one that the record means.
func (i *inspector) live(ctx context.Context, c *contact, known rulebook.Cluster) (_ *diff.Live, whyNot string, err error) {
	const patience = 5 * time.Second // its own step gives a silent cluster longer
	switch description := c.resolved.Frozen; {
	case description.TaskQueue != "":
		return nil, "only the workers of task queue " + description.TaskQueue + " reach it", nil
	case description.AKS != nil:
		return nil, "it is reached only through ARM", nil
	case i.simulated != nil:
		return nil, "", nil
	}
	reaching, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := i.reach(reaching, c, known); errors.Is(err, errUnreachable) {
		return nil, err.Error(), ctx.Err()
	} else if err != nil {
		return nil, "", err
	}
	live, err := diff.NewLive(c.cluster.(hasAPI).Config(), c.mask)
	return live, "", err
}
