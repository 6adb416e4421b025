// Package fluxclient works on Flux's objects through a cluster's API server. It has the health check, the hold
// that surrounds a write, and the suspension during an incident.
package fluxclient

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Client implements the methods of cluster.Cluster that concern Flux's objects. It is safe for concurrent use.
type Client struct {
	api dynamic.Interface
}

// New returns a client that uses a connection to an API server.
func New(api dynamic.Interface) Client { return Client{api: api} }

// resourceFor returns the API for the objects of r's kind in r's namespace.
func (c Client) resourceFor(r ref) dynamic.ResourceInterface {
	resource, _ := resourceOf(r.Kind)
	return c.api.Resource(resource).Namespace(r.Namespace)
}

// observer reads a cluster repeatedly. It remembers, from one pass to the next, which reconciles it has requested.
type observer struct {
	client Client
	want   health.Want
	// requests holds the token of the latest reconcile request, by object.
	requests map[ref]string
	// firstSeen holds the number of the pass that first read each object.
	firstSeen map[ref]int
	passes    int
	// retried holds the refused objects that were asked to try again, since anything else was last being applied.
	retried map[ref]bool
}

func (c Client) newObserver(want health.Want) *observer {
	return &observer{client: c, want: want, requests: map[ref]string{}, firstSeen: map[ref]int{}, retried: map[ref]bool{}}
}

// pass is one reading of the cluster. It lists each kind in each namespace at most once.
type pass struct {
	*observer
	ctx context.Context
	// lists holds objects by name. Its keys have a kind and a namespace, but no name.
	lists map[ref]map[string]*unstructured.Unstructured
	// checked holds the result for each Kustomization and HelmRelease that the pass has reached.
	checked map[ref]*finding
	// isAboutToApply says that a Kustomization is waiting only for its source, or for Flux to notice that it may start.
	isAboutToApply bool
	// drifted says that an object that fluxfleet wrote is missing, or was changed by hand.
	drifted bool
	// err is the first request that failed. After it, no finding of the pass can be trusted.
	err error
}

func (o *observer) newPass(ctx context.Context) *pass {
	o.passes++
	return &pass{observer: o, ctx: ctx, lists: map[ref]map[string]*unstructured.Unstructured{}, checked: map[ref]*finding{}}
}

// recordError keeps the first error of the pass.
func (p *pass) recordError(err error) { p.err = cmp.Or(p.err, err) }

// get returns an object, or nil if it does not exist or cannot be read.
func (p *pass) get(r ref) *unstructured.Unstructured {
	scope := ref{Kind: r.Kind, Namespace: r.Namespace}
	_, isKnownKind := resourceOf(r.Kind)
	if p.lists[scope] == nil && isKnownKind && p.err == nil {
		p.lists[scope] = p.list(scope)
	}
	return p.lists[scope][r.Name]
}

func (p *pass) list(scope ref) map[string]*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	list, err := p.client.resourceFor(scope).List(p.ctx, metav1.ListOptions{})
	if err != nil {
		// NotFound means that the CRD is not installed, so there are no objects.
		if !apierrors.IsNotFound(err) {
			p.recordError(err)
		}
		return byName
	}
	for i, item := range list.Items {
		byName[item.GetName()] = &list.Items[i]
	}
	return byName
}

// getFlux returns one of Flux's objects, or nil if it does not exist or cannot be read.
func (p *pass) getFlux(r ref) *fluxObject {
	raw := p.get(r)
	if raw == nil {
		return nil
	}
	if p.firstSeen[r] == 0 {
		p.firstSeen[r] = p.passes
	}
	object := new(fluxObject)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object); err != nil {
		p.recordError(err)
	}
	return object
}

// requestReconcile makes Flux reconcile an object now, if writes are allowed.
func (p *pass) requestReconcile(r ref) {
	if !p.want.AllowWrites || p.err != nil {
		return
	}
	token := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxapi.RequestedAtAnnotation, token)
	_, err := p.client.resourceFor(r).Patch(p.ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fluxapi.FieldManager})
	if err != nil {
		p.recordError(err)
		return
	}
	p.requests[r] = token
}

// hasRequested reports whether the observer has requested a reconcile of an object.
func (o *observer) hasRequested(r ref) bool { return o.requests[r] != "" }

// hasPendingRequest reports whether Flux has yet to handle the observer's latest request for an object.
func (o *observer) hasPendingRequest(r ref, object *fluxObject) bool {
	handled := object.Status.LastHandledReconcileAt
	if !o.hasRequested(r) || handled == o.requests[r] {
		return false
	}
	// If someone else has made a later request, it is enough that Flux has handled theirs.
	return handled != object.Annotations[fluxapi.RequestedAtAnnotation]
}
