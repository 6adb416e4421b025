package fluxclient

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// hastenTimeout limits HastenNewObjects. In an update that takes longer, what it saves does not matter.
const hastenTimeout = 30 * time.Second

// HastenNewObjects implements cluster.Cluster. Flux's first reconcile of an object only adds its finalizer, and the second
// follows after the controller's retry delay of 750 ms. A reconcile request ends that delay.
func (c Client) HastenNewObjects(ctx context.Context, syncs gitops.Syncs) {
	var waiting []ref
	for _, sync := range syncs {
		waiting = append(waiting, sourceOf(sync))
		for _, k := range sync.Kustomizations {
			waiting = append(waiting, kustomizationOf(sync, k))
		}
	}
	observer := c.newObserver(health.Want{AllowWrites: true})
	health.Await(ctx, func(ctx context.Context) health.Report {
		waiting = slices.DeleteFunc(waiting, observer.newPass(ctx).hasten)
		if len(waiting) > 0 {
			return health.Report{Verdict: health.Progressing}
		}
		return health.Report{Verdict: health.Healthy}
	}, hastenTimeout, nil)
}

// hasten reports whether an object has its finalizer. If so, it requests a reconcile, unless Flux has already reported on it.
func (p *pass) hasten(r ref) bool {
	o := p.getFlux(r)
	hasFinalizer := o != nil && len(o.Finalizers) > 0
	if hasFinalizer && len(o.Status.Conditions) == 0 {
		p.requestReconcile(r)
	}
	return hasFinalizer
}
