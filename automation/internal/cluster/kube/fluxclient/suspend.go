package fluxclient

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/suspension"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// suspendable returns the means to suspend an object that has been read.
func (c Client) suspendable(r ref, uid types.UID) suspension.Object {
	return suspension.Object{API: c.resourceFor(r), Kind: r.Kind, Name: r.Name, UID: uid}
}

// walk calls visit with each of a sync's Kustomizations, and then with each Kustomization and HelmRelease that
// is nested in them, breadth first.
func (p *pass) walk(sync gitops.Sync, visit func(ref, *fluxObject)) {
	var queue []ref
	for _, k := range sync.Kustomizations {
		queue = append(queue, kustomizationOf(sync, k))
	}
	seen := map[ref]bool{}
	for len(queue) > 0 {
		r := queue[0]
		queue = queue[1:]
		if seen[r] || !r.isApplier() {
			continue
		}
		o := p.getFlux(r)
		if o == nil {
			continue
		}
		seen[r] = true
		queue = append(queue, o.inventory()...)
		visit(r, o)
	}
}

// Suspend suspends or resumes the syncs' Kustomizations and everything that is nested in them. An object that
// is also suspended for another reason stays suspended.
func (c Client) Suspend(ctx context.Context, want health.Want, suspend bool) error {
	p := c.newObserver(want).newPass(ctx)
	var errs []error
	for _, sync := range want.Syncs {
		p.walk(sync, func(r ref, o *fluxObject) {
			var err error
			if suspend {
				err = c.suspendable(r, o.UID).Suspend(ctx)
			} else if o.Labels[fluxapi.SuspendedLabel] != "" {
				err = c.suspendable(r, o.UID).Resume(ctx)
			}
			errs = append(errs, err)
		})
	}
	errs = append(errs, p.err)
	return errors.Join(errs...)
}
