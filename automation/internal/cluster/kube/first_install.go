package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// PrecreateCRDs implements cluster.Cluster. After each CRD that it creates, Pulumi's provider fetches the whole OpenAPI
// document, which the API server has to rebuild. If the CRDs exist already, it is built once. The stack adopts them,
// because the field manager is the same. It never deletes a CRD, so it loses nothing if it fails before that.
func (k *Cluster) PrecreateCRDs(ctx context.Context, r *stacks.Resolved) {
	resources, err := r.Render(ctx, fleetstack.Flux)
	if err != nil {
		return
	}
	crds := k.Client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	var requests sync.WaitGroup
	for _, resource := range resources {
		crd := &unstructured.Unstructured{Object: resource.Inputs}
		if crd.GetKind() != "CustomResourceDefinition" {
			continue
		}
		requests.Go(func() {
			if _, err := crds.Get(ctx, crd.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
				_, _ = crds.Apply(ctx, crd.GetName(), crd, metav1.ApplyOptions{FieldManager: fluxapi.FluxFieldManager})
			}
		})
	}
	requests.Wait()
}

// hastenTimeout limits HastenNewObjects. In an update that takes longer, what it saves does not matter.
const hastenTimeout = 30 * time.Second

// HastenNewObjects implements cluster.Cluster. Flux's first reconcile of an object only adds its finalizer, and the second
// follows after the controller's retry delay of 750 ms. A reconcile request ends that delay.
func (k *Cluster) HastenNewObjects(ctx context.Context, syncs gitops.Syncs) {
	type object struct{ kind, namespace, name string }
	waiting := map[object]bool{}
	for _, sync := range syncs {
		waiting[object{sync.SourceKind(), sync.Namespace, sync.ObjectName}] = true
		for _, kustomization := range sync.Kustomizations {
			waiting[object{fluxapi.Kustomization, sync.Namespace, kustomization.ObjectName}] = true
		}
	}
	health.Await(ctx, func(ctx context.Context) health.Report {
		listed := snapshot.New(k.Client)
		for o := range waiting {
			resource, _ := snapshot.ResourceOf(o.kind)
			objects, _ := listed.List(ctx, resource, o.namespace)
			if live := objects[o.name]; live != nil && len(live.GetFinalizers()) > 0 {
				k.requestFirstReconcile(ctx, resource, live)
				delete(waiting, o)
			}
		}
		if len(waiting) > 0 {
			return health.Report{Verdict: health.Progressing}
		}
		return health.Report{Verdict: health.Healthy}
	}, hastenTimeout, nil)
}

// requestFirstReconcile requests a reconcile of an object, unless Flux has already reported on it.
func (k *Cluster) requestFirstReconcile(ctx context.Context, resource schema.GroupVersionResource, live *unstructured.Unstructured) {
	if _, hasConditions, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "conditions"); hasConditions {
		return
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxapi.RequestedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	_, _ = k.Client.Resource(resource).Namespace(live.GetNamespace()).
		Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fluxapi.FieldManager})
}
