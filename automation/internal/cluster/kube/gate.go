package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
)

// gate remembers, from one look to the next, what it has asked of Flux.
type gate struct {
	client dynamic.Interface
	want   health.Want
	// asked holds the latest request for a reconcile, by object.
	asked map[ref]string
	// firstSeen holds the number of the look that first read each object.
	firstSeen map[ref]int
	looks     int
}

// inspection is one look. It lists each kind in each namespace at most once.
type inspection struct {
	*gate
	ctx     context.Context
	lists   map[ref]map[string]*unstructured.Unstructured
	judged  map[ref]*finding
	damaged bool
	// err is the first read that failed, after which nothing that was found can be trusted.
	err error
}

func (g *gate) inspect(ctx context.Context) *inspection {
	g.looks++
	return &inspection{gate: g, ctx: ctx, lists: map[ref]map[string]*unstructured.Unstructured{}, judged: map[ref]*finding{}}
}

func (g *gate) look(ctx context.Context) health.Report {
	in := g.inspect(ctx)
	report := health.Report{Verdict: health.Healthy, Revisions: map[string]string{}}
	worst := in.controllers()
	for _, name := range slices.Sorted(maps.Keys(g.want.Syncs)) {
		sync := g.want.Syncs[name]
		source := ref{sync.SourceKind(), sync.Namespace, sync.ObjectName}
		if o := in.flux(source); o != nil && o.Status.Artifact.Revision != "" {
			report.Revisions[name] = health.HashOf(o.Status.Artifact.Revision)
		}
		if hold := in.onHold(sync); hold != nil && !g.want.IgnoreHold {
			report.Held = append(report.Held, name)
			if sync.Awaited() {
				worst = worse(hold, worst)
				continue
			}
		}
		if !sync.Awaited() {
			continue
		}
		if trouble := worse(in.values(name, sync), in.source(source, g.want.Revisions[name])); trouble != nil {
			worst = worse(worst, trouble)
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
			if k := sync.Kustomizations[key]; !k.Suspend {
				worst = worse(worst, in.judge(ref{"Kustomization", sync.Namespace, k.ObjectName}))
			}
		}
	}

	report.Drifted = in.damaged
	switch {
	case in.err != nil:
		return health.Report{Verdict: health.Unknown, Message: "cannot read the cluster: " + in.err.Error()}
	case worst != nil:
		report.Verdict, report.Message, report.Detail = health.Progressing, worst.message(), worst.detail
		report.Summary = worst.summary()
		if worst.final {
			report.Verdict = health.Unhealthy
		}
	}
	return report
}

// isOurs reports whether a Kustomization is one of the syncs', and not nested in Git.
func (g *gate) isOurs(r ref) bool {
	for _, sync := range g.want.Syncs {
		for _, k := range sync.Kustomizations {
			if r == (ref{"Kustomization", sync.Namespace, k.ObjectName}) {
				return true
			}
		}
	}
	return false
}

func (in *inspection) list(kind, namespace string) map[string]*unstructured.Unstructured {
	key := ref{Kind: kind, Namespace: namespace}
	resource, known := resourceOf(kind)
	if in.lists[key] == nil && known && in.err == nil {
		in.lists[key] = map[string]*unstructured.Unstructured{}
		list, err := in.client.Resource(resource).Namespace(namespace).List(in.ctx, metav1.ListOptions{})
		if err == nil {
			for i, item := range list.Items {
				in.lists[key][item.GetName()] = &list.Items[i]
			}
		} else if !apierrors.IsNotFound(err) { // no CRD, so no object
			in.err = err
		}
	}
	return in.lists[key]
}

// flux returns one of Flux's objects, or nil.
func (in *inspection) flux(r ref) *fluxObject {
	raw := in.list(r.Kind, r.Namespace)[r.Name]
	if raw == nil {
		return nil
	}
	in.firstSeen[r] = cmp.Or(in.firstSeen[r], in.looks)
	o := new(fluxObject)
	in.err = cmp.Or(in.err, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, o))
	return o
}

// ask makes Flux reconcile an object now.
func (in *inspection) ask(r ref) {
	if !in.want.AllowWrites || in.err != nil {
		return
	}
	request := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, requestedAt, request)
	resource, _ := resourceOf(r.Kind)
	_, in.err = in.client.Resource(resource).Namespace(r.Namespace).
		Patch(in.ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "fluxfleet"})
	if in.err == nil {
		in.asked[r] = request
	}
}

const requestedAt = "reconcile.fluxcd.io/requestedAt"

// isAnswering reports whether Flux has yet to handle our latest request. If someone has since made
// another, theirs comes after ours and so does as well.
func (in *inspection) isAnswering(r ref, o *fluxObject) bool {
	request, asked := in.asked[r]
	handled := o.Status.LastHandledReconcileAt
	return asked && handled != request && (o.Annotations[requestedAt] == request || handled != o.Annotations[requestedAt])
}
