// Package fluxclient works on Flux's objects through a cluster's API server. It has the health check, the hold
// that surrounds a write, and the suspension during an incident.
package fluxclient

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxsource"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/helmrelease"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/workload"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Client implements the methods of cluster.Cluster that concern Flux's objects. It is safe for concurrent use.
type Client struct {
	api    dynamic.Interface
	mapper meta.RESTMapper
}

// New returns a client that uses a connection to an API server. The mapper finds the kinds that healthCheckExprs name.
func New(api dynamic.Interface, mapper meta.RESTMapper) Client {
	return Client{api: api, mapper: mapper}
}

// resourceFor returns the API for the objects of r's kind in r's namespace.
func (c Client) resourceFor(r ref) dynamic.ResourceInterface {
	resource, _ := snapshot.ResourceOf(r.Kind)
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
	// requested holds the requests that requestOnce has made.
	requested map[request]bool
	// stragglers holds the workload that each attempt of a HelmRelease was last seen waiting for.
	stragglers map[helmrelease.Attempt]*finding
	// hadPendingInputs is the previous pass's hasPendingInputs, and finishedApplies counts how often that has ended.
	hadPendingInputs bool
	finishedApplies  int
	// failures are those of workloads, which may be stale after a write.
	failures workload.Failures
}

// request is a reconcile request for an object, with its occasion.
type request struct {
	object   ref
	occasion string
}

func (c Client) newObserver(want health.Want) *observer {
	return &observer{
		client: c, want: want, requests: map[ref]string{}, firstSeen: map[ref]int{}, retried: map[ref]bool{},
		requested: map[request]bool{}, stragglers: map[helmrelease.Attempt]*finding{}, failures: workload.Failures{},
	}
}

// pass is one reading of the cluster. It lists each kind in each namespace at most once.
type pass struct {
	*observer
	ctx      context.Context
	snapshot *snapshot.Snapshot
	// checked holds the result for each Kustomization, HelmRelease and source that the pass has reached.
	checked map[ref]*finding
	// ownValues holds the ConfigMaps and Secrets that checkValues has found to be those that fluxfleet writes.
	ownValues []ref
	// hasPendingInputs says that a Kustomization has yet to apply its manifests, or a source to make its artifact.
	hasPendingInputs bool
	// isAboutToApply says that a Kustomization is waiting only for its source, or for Flux to notice that it may start.
	isAboutToApply bool
	// drifted says that an object that fluxfleet wrote is missing, or was changed by hand.
	drifted bool
	// err is the first request that failed. After it, no finding of the pass can be trusted.
	err error
}

func (o *observer) newPass(ctx context.Context) *pass {
	o.passes++
	return &pass{observer: o, ctx: ctx, snapshot: snapshot.New(o.client.api), checked: map[ref]*finding{}}
}

// recordError keeps the first error of the pass.
func (p *pass) recordError(err error) { p.err = cmp.Or(p.err, err) }

// list returns the objects of a resource in a namespace. It records any error but a lack of permission, which the caller
// may be able to do without.
func (p *pass) list(resource schema.GroupVersionResource, namespace string) (snapshot.Objects, error) {
	if p.err != nil || resource.Empty() {
		return nil, p.err
	}
	objects, err := p.snapshot.List(p.ctx, resource, namespace)
	if !apierrors.IsForbidden(err) {
		p.recordError(err)
	}
	return objects, err
}

// get returns an object, or nil if it does not exist or cannot be read.
func (p *pass) get(r ref) *unstructured.Unstructured {
	resource, _ := snapshot.ResourceOf(r.Kind)
	objects, err := p.list(resource, r.Namespace)
	p.recordError(err)
	return objects[r.Name]
}

// getIfAllowed is get for an object that the check can do without. The result is false if the account may not list it.
func (p *pass) getIfAllowed(r ref) (*unstructured.Unstructured, bool) {
	resource, _ := snapshot.ResourceOf(r.Kind)
	objects, err := p.list(resource, r.Namespace)
	return objects[r.Name], err == nil
}

// getOfAnyKind is getIfAllowed for a kind that only the API server can locate.
func (p *pass) getOfAnyKind(object fluxapi.ObjectRef) *unstructured.Unstructured {
	mapping, err := p.client.mapper.RESTMapping(schema.GroupKind{Group: object.Group, Kind: object.Kind}, object.Version)
	if apierrors.IsTooManyRequests(err) {
		p.recordError(err)
	}
	if err != nil {
		return nil
	}
	objects, _ := p.list(mapping.Resource, object.Namespace)
	return objects[object.Name]
}

// getSource returns a source, which is empty if it is missing or the account may not list it.
func (p *pass) getSource(r ref) *fluxsource.Source {
	live, _ := p.getIfAllowed(r)
	source, err := fluxsource.Parse(live)
	p.recordError(err)
	return source
}

// getValues reads one ConfigMap or Secret. It leaves it to the caller if that is missing, or the account may not read it.
func (p *pass) getValues(r ref) (*unstructured.Unstructured, error) {
	if p.err != nil {
		return nil, p.err
	}
	object, err := p.client.resourceFor(r).Get(p.ctx, r.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		p.recordError(err)
	}
	return object, err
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
	object, err := fluxstatus.Parse(raw)
	p.recordError(err)
	return &fluxObject{object}
}

// requestReconcile makes Flux reconcile an object now, if writes are allowed.
func (p *pass) requestReconcile(r ref) {
	if !p.want.AllowWrites || p.err != nil {
		return
	}
	token := fluxapi.NewRequestToken()
	if p.annotate(r, fluxapi.RequestedAtAnnotation, token) {
		p.requests[r] = token
	}
}

// requestOnce requests a reconcile, unless writes are not allowed or it has done so on the same occasion. It reports
// whether it has made a request.
func (p *pass) requestOnce(r ref, occasion string) bool {
	if !p.want.AllowWrites || p.requested[request{r, occasion}] {
		return false
	}
	p.requestReconcile(r)
	p.requested[request{r, occasion}] = p.err == nil
	return true
}

// annotate reports whether it has set an annotation. The check can do without the permission to set one on a source.
func (p *pass) annotate(r ref, key, value string) bool {
	live := p.get(r)
	if live == nil {
		return false
	}
	resource, _ := snapshot.ResourceOf(r.Kind)
	resource.Version = live.GroupVersionKind().Version
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	_, err := p.client.api.Resource(resource).Namespace(r.Namespace).Patch(p.ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fluxapi.FieldManager})
	if !apierrors.IsForbidden(err) || !r.isSource() {
		p.recordError(err)
	}
	return err == nil
}

// hasRequested reports whether the observer has requested a reconcile of an object.
func (o *observer) hasRequested(r ref) bool { return o.requests[r] != "" }

// hasPendingRequest reports whether Flux has yet to handle the observer's latest request for an object.
func (o *observer) hasPendingRequest(r ref, object *fluxObject) bool {
	handled := object.Status.LastHandledReconcileAt
	if !o.hasRequested(r) || handled == o.requests[r] {
		return false
	}
	// If someone else has made a later request, it is enough that Flux has handled theirs. That of a hold goes with the hold.
	latest := object.Annotations[fluxapi.RequestedAtAnnotation]
	return latest != "" && handled != latest
}
