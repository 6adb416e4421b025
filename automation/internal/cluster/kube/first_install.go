package kube

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// PrecreateCRDs implements cluster.Cluster. After each CRD that it creates, Pulumi's provider fetches the whole OpenAPI
// document, which the API server has to rebuild. If the CRDs exist already, it is built once. The stack adopts them,
// because the field manager is the same. It never deletes a CRD, so it loses nothing if it fails before that.
// The CRDs come from the rendered stack, so that its own apply finds nothing to change.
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
