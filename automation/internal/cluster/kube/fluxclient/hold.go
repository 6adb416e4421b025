package fluxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/suspension"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Flux applies a source's new revision with whatever Kustomization and values it finds at that moment. A
// hold keeps it from applying anything while those are written one after the other.

// healthCheckGrace is how long Hold waits for a reconcile that has reached Flux's health checks. Such a reconcile
// applies nothing more, so Hold can return while it is still running.
const healthCheckGrace = 3 * time.Second

// Hold suspends the Kustomizations of some syncs, with those nested in them, and returns once none is being applied.
//
// Suspending does not stop a reconcile that is in progress. But Flux handles a reconcile request only after that
// has ended, so Hold makes a request for each Kustomization, and waits until it has been handled.
func (c Client) Hold(ctx context.Context, timeout time.Duration, syncs ...gitops.Syncs) error {
	observer := c.newObserver(health.Want{AllowWrites: true})
	p := observer.newPass(ctx)
	var errs []error
	for _, group := range syncs {
		for name, sync := range group {
			p.walk(sync, func(r ref, o *fluxObject) {
				errs = append(errs, p.hold(name, r, o))
			})
		}
	}
	if err := errors.Join(append(errs, p.err)...); err != nil {
		return err
	}

	start := time.Now()
	report := health.Await(ctx, func(ctx context.Context) health.Report {
		return observer.newPass(ctx).checkRequestsHandled(start)
	}, timeout, nil)
	if report.Verdict != health.Healthy {
		return fmt.Errorf("cannot put Flux on hold for the write: %s; check that kustomize-controller is running, and roll out again", report.Message)
	}
	return nil
}

// hold suspends one Kustomization of a sync, and requests a reconcile of it.
func (p *pass) hold(syncName string, r ref, o *fluxObject) error {
	if r.Kind != fluxapi.Kustomization || o.DeletionTimestamp != nil || p.hasRequested(r) {
		return nil
	}
	token := fluxapi.NewRequestToken()
	err := p.client.suspendable(r, o.UID).Hold(p.ctx, syncName, token)
	if suspension.IsGone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot suspend %s: %w", r, err)
	}
	if len(o.Finalizers) > 0 { // without one, no controller has started a reconcile to wait for
		p.requests[r] = token
	}
	return nil
}

// checkRequestsHandled reports Healthy once Flux has handled the reconcile requests that were made before start.
func (p *pass) checkRequestsHandled(start time.Time) health.Report {
	for r, token := range p.requests {
		o := p.getFlux(r)
		if o == nil || o.Status.LastHandledReconcileAt == token || o.IsRunningHealthChecks() && time.Since(start) >= healthCheckGrace {
			continue
		}
		// A parent's last apply may remove the request, or put back an old one from Git. So one that is gone is repeated once.
		if !p.hasPendingRequest(r, o) && !p.requestOnce(r, "hold") {
			continue
		}
		return health.Report{Verdict: health.Progressing, Message: r.String() + " has not handled a reconcile request"}
	}
	if p.err != nil {
		return health.Report{Verdict: health.Unknown, Message: p.err.Error()}
	}
	return health.Report{Verdict: health.Healthy}
}

// LiftHold lifts the hold from each Kustomization whose turn has come, in a sync whose source has fetched the wanted
// revision or for which no revision is wanted. It returns the syncs that still have some on hold. After lifting the last,
// it gives Flux a moment to reconcile.
func (c Client) LiftHold(ctx context.Context, want health.Want) (stillHeld []string, err error) {
	want.AllowWrites = false
	p := c.newObserver(want).newPass(ctx)
	held := p.listHeld()
	if len(held) == 0 {
		return nil, p.err
	}
	state := p.holdState(held)
	if p.err != nil {
		return nil, p.err
	}
	var latest *suspension.Resumed
	// Nested Kustomizations come first, because Flux orphans the workloads of one that is pruned while suspended.
	for _, o := range slices.Backward(held) {
		r := ref{fluxapi.Kustomization, o.GetNamespace(), o.GetName()}
		if !state.MayResume(r.String()) {
			stillHeld = append(stillHeld, o.GetLabels()[fluxapi.HeldLabel])
			continue
		}
		resumed, err := c.suspendable(r, o.GetUID()).LiftHold(ctx)
		if err != nil && !suspension.IsGone(err) {
			return nil, fmt.Errorf("cannot resume %s: %w", r, err)
		}
		latest = cmp.Or(resumed, latest)
	}
	if latest != nil && len(stillHeld) == 0 {
		latest.AwaitReconcile(ctx)
	}
	slices.Sort(stillHeld)
	return slices.Compact(stillHeld), nil
}

// canLiftHold reports whether a sync can be resumed without Flux applying a revision other than the wanted one.
func (p *pass) canLiftHold(syncName string) bool {
	sync := p.want.Syncs[syncName]
	revision := p.want.Revisions[syncName]
	if revision == "" || sync.Suspend {
		return true
	}
	return p.checkSource(sourceOf(sync), revision) == nil
}

// listHeld returns the Kustomizations that are on hold, each before those that are nested in it. It searches by
// label as well as from the syncs, because the parent of one may have been removed from the fleet file.
func (p *pass) listHeld() []unstructured.Unstructured {
	var labelled []unstructured.Unstructured
	list, err := p.client.resourceFor(ref{Kind: fluxapi.Kustomization}).List(p.ctx, metav1.ListOptions{LabelSelector: fluxapi.HeldLabel})
	switch {
	case apierrors.IsNotFound(err): // the CRD is not installed
		return nil
	case apierrors.IsForbidden(err): // the account may not list across namespaces, so only the walk finds them
	case err != nil || len(list.Items) == 0:
		p.recordError(err)
		return nil
	default:
		labelled = list.Items
	}

	var ordered []unstructured.Unstructured
	for _, name := range slices.Sorted(maps.Keys(p.want.Syncs)) {
		p.walk(p.want.Syncs[name], func(r ref, o *fluxObject) {
			if o.Labels[fluxapi.HeldLabel] != "" {
				ordered = append(ordered, *p.get(r))
			}
		})
	}
	for _, o := range labelled {
		wasWalked := slices.ContainsFunc(ordered, func(other unstructured.Unstructured) bool { return other.GetUID() == o.GetUID() })
		if !wasWalked && p.want.Scope.Has(o.GetLabels()[fluxapi.HeldLabel]) {
			ordered = append(ordered, o)
		}
	}
	return ordered
}

// checkHeld returns the finding for a Kustomization that waits for its turn to leave the hold. Its source may be the cause.
func (p *pass) checkHeld(r ref, o *fluxObject) *finding {
	if f := p.checkSourceOf(r, r.resolve(o.Spec.SourceRef)); f != nil {
		return f
	}
	f := newFinding(r, "is on hold for a write that has not finished")
	f.blocked = true
	return f
}

// checkHold finds a Kustomization of a sync that a rollout has left on hold.
func (p *pass) checkHold(sync gitops.Sync) *finding {
	for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
		r := kustomizationOf(sync, sync.Kustomizations[key])
		if o := p.getFlux(r); o != nil && o.IsHeld() {
			return finalFinding(r, health.OnHold)
		}
	}
	return nil
}
