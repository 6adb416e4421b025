package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// Flux applies a source's new revision with whatever Kustomization and values it finds at that moment. A
// hold keeps it from applying anything while those are written one after the other.

// healthCheckPatience is how long a reconcile that has reached its health checks gets to end. It applies
// nothing more, so one that outlasts this need not be awaited.
const healthCheckPatience = 3 * time.Second

// Hold suspends the Kustomizations of some syncs, with those nested in them, and returns once none is
// being applied. Suspending does not stop a reconcile in flight, but Flux handles a request only after it.
func (k *Cluster) Hold(ctx context.Context, timeout time.Duration, syncs ...gitops.Syncs) error {
	g := k.newGate(health.Want{AllowWrites: true})
	in := g.inspect(ctx)
	var errs []error
	for _, group := range syncs {
		for name, sync := range group {
			in.tree(sync, func(r ref, o *fluxObject) {
				if _, isAsked := g.asked[r]; isAsked || r.Kind != "Kustomization" || o.DeletionTimestamp != nil {
					return
				}
				if _, err := write.set(ctx, k, r, o.UID, name); err != nil && !isGone(err) {
					errs = append(errs, fmt.Errorf("cannot suspend %s: %w", r, err))
				} else if err == nil && len(o.Finalizers) > 0 { // without one, no controller has taken it up
					in.ask(r)
				}
			})
		}
	}
	if err := errors.Join(append(errs, in.err)...); err != nil {
		return err
	}

	begun := time.Now()
	report := health.Await(ctx, func(ctx context.Context) health.Report {
		in := g.inspect(ctx)
		for r := range g.asked {
			o := in.flux(r)
			if o != nil && in.isAnswering(r, o) && (!o.isCheckingHealth() || time.Since(begun) < healthCheckPatience) {
				return health.Report{Verdict: health.Progressing, Message: r.String() + " has not answered"}
			}
		}
		if in.err != nil {
			return health.Report{Verdict: health.Unknown, Message: in.err.Error()}
		}
		return health.Report{Verdict: health.Healthy}
	}, timeout, nil)
	if report.Verdict != health.Healthy {
		return fmt.Errorf("cannot hold Flux for the write: %s; see that kustomize-controller runs, and roll out again", report.Message)
	}
	return nil
}

// isGone reports whether an object was deleted, or created anew, since it was read.
func isGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

func (o *fluxObject) isCheckingHealth() bool {
	reconciling := meta.FindStatusCondition(o.Status.Conditions, "Reconciling")
	return reconciling != nil && strings.HasPrefix(reconciling.Message, "Running health checks")
}

// LiftHold lifts the hold from each sync whose source holds its wanted revision, or that has none. It returns
// the syncs that stay held.
func (k *Cluster) LiftHold(ctx context.Context, want health.Want) (stillHeld []string, err error) {
	held, err := k.held(ctx, want)
	if err != nil {
		return nil, err
	}
	want.AllowWrites = false
	in := k.newGate(want).inspect(ctx)
	// Nested ones go first: Flux orphans the workloads of a Kustomization that is pruned while suspended.
	for _, o := range slices.Backward(held) {
		r, name := ref{"Kustomization", o.GetNamespace(), o.GetName()}, o.GetLabels()[write.label]
		if !in.hasFetched(name) {
			stillHeld = append(stillHeld, name)
			continue
		}
		if _, err := write.set(ctx, k, r, o.GetUID(), ""); err != nil && !isGone(err) {
			return nil, fmt.Errorf("cannot resume %s: %w", r, err)
		}
	}
	slices.Sort(stillHeld)
	return slices.Compact(stillHeld), in.err
}

func (in *inspection) hasFetched(name string) bool {
	sync, revision := in.want.Syncs[name], in.want.Revisions[name]
	return revision == "" || sync.Suspend || in.source(ref{sync.SourceKind(), sync.Namespace, sync.ObjectName}, revision) == nil
}

// held lists the held Kustomizations, each before those that are nested in it. It finds them by their
// label, since the parent of one may have left the fleet file.
func (k *Cluster) held(ctx context.Context, want health.Want) ([]unstructured.Unstructured, error) {
	resource, _ := resourceOf("Kustomization")
	list, err := k.Client.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: write.label})
	var all []unstructured.Unstructured
	switch {
	case apierrors.IsNotFound(err): // no CRD, so no object
		return nil, nil
	case err == nil:
		all = list.Items
	case !apierrors.IsForbidden(err):
		return nil, err
	}
	if err == nil && len(all) == 0 {
		return nil, nil
	}

	// The walk gives the order, and serves an account that may not list across namespaces.
	in := k.newGate(want).inspect(ctx)
	var ordered []unstructured.Unstructured
	for _, name := range slices.Sorted(maps.Keys(want.Syncs)) {
		in.tree(want.Syncs[name], func(r ref, o *fluxObject) {
			if o.Labels[write.label] != "" {
				ordered = append(ordered, *in.list(r.Kind, r.Namespace)[r.Name])
			}
		})
	}
	for _, o := range all {
		if !slices.ContainsFunc(ordered, func(other unstructured.Unstructured) bool { return other.GetUID() == o.GetUID() }) {
			ordered = append(ordered, o)
		}
	}
	return ordered, in.err
}

// onHold finds a sync's Kustomization that a rollout has left suspended.
func (in *inspection) onHold(sync gitops.Sync) *finding {
	for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
		r := ref{"Kustomization", sync.Namespace, sync.Kustomizations[key].ObjectName}
		if o := in.flux(r); o != nil && o.Labels[write.label] != "" && o.Spec.Suspend {
			return &finding{trail: []ref{r}, trouble: health.OnHold, final: true}
		}
	}
	return nil
}
