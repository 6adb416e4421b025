package kube

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// suspender is one reason to suspend objects. Each is a field manager of its own, and spec.suspend stays set
// while any manager sets it. So lifting one reason leaves the others, and the fleet file's, in place.
type suspender struct{ manager, label string }

var (
	incident = suspender{"fluxfleet-suspend", "fluxfleet.io/suspended"}
	write    = suspender{"fluxfleet-hold", "fluxfleet.io/held"}
)

// set suspends an object and gives it the label, or lifts both if the label's value is empty.
func (s suspender) set(ctx context.Context, k *Cluster, r ref, uid types.UID, value string) (*unstructured.Unstructured, error) {
	resource, _ := resourceOf(r.Kind)
	o := new(unstructured.Unstructured)
	o.SetGroupVersionKind(resource.GroupVersion().WithKind(r.Kind))
	o.SetName(r.Name)
	o.SetUID(uid) // so that one which was deleted meanwhile is not created
	if value != "" {
		o.SetLabels(map[string]string{s.label: value})
		o.Object["spec"] = map[string]any{"suspend": true}
	}
	return k.Client.Resource(resource).Namespace(r.Namespace).Apply(ctx, r.Name, o, metav1.ApplyOptions{FieldManager: s.manager, Force: true})
}

// tree calls visit with a sync's Kustomizations, and each Kustomization and HelmRelease nested in them.
func (in *inspection) tree(sync gitops.Sync, visit func(ref, *fluxObject)) {
	var queue []ref
	for _, k := range sync.Kustomizations {
		queue = append(queue, ref{"Kustomization", sync.Namespace, k.ObjectName})
	}
	for seen := map[ref]bool{}; len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		if seen[r] || r.Kind != "Kustomization" && r.Kind != "HelmRelease" {
			continue
		}
		if o := in.flux(r); o != nil {
			seen[r], queue = true, append(queue, o.inventory()...)
			visit(r, o)
		}
	}
}

// Suspend stops or restarts our kustomizations and all that is nested in them. What was suspended before
// stays so.
func (k *Cluster) Suspend(ctx context.Context, want health.Want, on bool) error {
	in := k.newGate(want).inspect(ctx)
	var errs []error
	for _, sync := range want.Syncs {
		in.tree(sync, func(r ref, o *fluxObject) {
			if on {
				_, err := incident.set(ctx, k, r, o.UID, "true")
				errs = append(errs, err)
			} else if o.Labels[incident.label] != "" {
				errs = append(errs, k.unsuspend(ctx, r, o.UID))
			}
		})
	}
	return errors.Join(append(errs, in.err)...)
}

func (k *Cluster) unsuspend(ctx context.Context, r ref, uid types.UID) error {
	lifted, err := incident.set(ctx, k, r, uid, "")
	if err != nil || lifted.GetLabels()[incident.label] == "" {
		return err
	}
	// The first release suspended with a merge patch, which only another can undo.
	resource, _ := resourceOf(r.Kind)
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}},"spec":{"suspend":null}}`, incident.label)
	_, err = k.Client.Resource(resource).Namespace(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "fluxfleet"})
	return err
}
