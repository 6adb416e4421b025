package fluxclient

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// suspension is one reason to suspend objects. Each has its own field manager, and spec.suspend stays set while
// any manager sets it. So lifting one suspension leaves the others, and that of the fleet file, in place.
type suspension struct{ manager, label string }

var (
	forIncident = suspension{fluxapi.SuspendFieldManager, fluxapi.SuspendedLabel}
	forHold     = suspension{fluxapi.HoldFieldManager, fluxapi.HeldLabel}
)

// applySuspension suspends an object and sets the suspension's label. An empty labelValue removes both.
func (c Client) applySuspension(ctx context.Context, s suspension, r ref, uid types.UID, labelValue string) (*unstructured.Unstructured, error) {
	o := new(unstructured.Unstructured)
	o.SetAPIVersion(fluxapi.APIVersion(r.Kind))
	o.SetKind(r.Kind)
	o.SetName(r.Name)
	o.SetUID(uid) // so that the apply does not create an object that was deleted in the meantime
	if labelValue != "" {
		o.SetLabels(map[string]string{s.label: labelValue})
		o.Object["spec"] = map[string]any{"suspend": true}
	}
	return c.resourceFor(r).Apply(ctx, r.Name, o, metav1.ApplyOptions{FieldManager: s.manager, Force: true})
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
				_, err = c.applySuspension(ctx, forIncident, r, o.UID, "true")
			} else if o.Labels[fluxapi.SuspendedLabel] != "" {
				err = c.resume(ctx, r, o.UID)
			}
			errs = append(errs, err)
		})
	}
	errs = append(errs, p.err)
	return errors.Join(errs...)
}

func (c Client) resume(ctx context.Context, r ref, uid types.UID) error {
	resumed, err := c.applySuspension(ctx, forIncident, r, uid, "")
	if err != nil {
		return err
	}
	if resumed.GetLabels()[fluxapi.SuspendedLabel] == "" {
		return nil
	}
	// The first release of fluxfleet suspended with a merge patch, which only another merge patch can undo.
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}},"spec":{"suspend":null}}`, fluxapi.SuspendedLabel)
	_, err = c.resourceFor(r).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fluxapi.FieldManager})
	return err
}
