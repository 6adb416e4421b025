package fluxclient

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Problems that several checks find.
const (
	isMissing       = "is missing"
	isReconciling   = "is reconciling"
	suspendedByHand = "was suspended by hand; resume it with `flux resume`"
)

// checkOnce runs a check only once in a pass, because several objects can read one source, and inventories can form cycles.
func (p *pass) checkOnce(r ref, check func(ref) *finding) *finding {
	if result, isChecked := p.checked[r]; isChecked {
		return result
	}
	p.checked[r] = nil // a cycle that leads back here finds nothing
	result := check(r)
	p.checked[r] = result
	return result
}

// checkApplier checks a Kustomization or a HelmRelease, with what is nested in it.
func (p *pass) checkApplier(r ref) *finding { return p.checkOnce(r, p.checkApplierUncached) }

func (p *pass) checkApplierUncached(r ref) *finding {
	o := p.getFlux(r)
	isOurs := p.belongsToSync(r)
	switch {
	case o == nil && isOurs:
		return p.drift(r, isMissing)
	case o == nil:
		return newFinding(r, isMissing)
	case o.IsHeld():
		return p.checkHeld(r, o)
	case o.Spec.Suspend && isOurs:
		return finalFinding(r, suspendedByHand)
	case o.Spec.Suspend:
		return nil
	// A sync's own Kustomizations get a new generation when the values change, through the values token.
	// Nested ones have no such token, so they need a reconcile request.
	case r.Kind == fluxapi.Kustomization && p.want.ValuesChanged && !isOurs && !p.hasRequested(r):
		p.requestReconcile(r)
		p.hasPendingInputs = true
		return newFinding(r, "has not reconciled with the new values yet")
	case o.Condition(fluxstatus.Ready).Reason == fluxstatus.ReasonDependencyNotReady:
		return p.checkDependencies(r, o)
	case r.Kind == fluxapi.HelmRelease:
		return p.checkRelease(r, o)
	default:
		return p.checkKustomization(r, o)
	}
}

func (p *pass) checkKustomization(r ref, o *fluxObject) *finding {
	source := r.resolve(o.Spec.SourceRef)
	if f := p.checkSourceOf(r, source); f != nil {
		return f
	}
	p.get(source) // without it, the revision to apply is not known, so it is an error if it cannot be read
	revision := p.revisionToApply(r, o)
	if o.Status.LastAttemptedRevision != revision && !o.FailedBeforeAttempt() {
		p.hasPendingInputs = true
		return newFinding(r, "has not applied revision "+health.Short(health.HashOf(revision))+" yet")
	}
	if inputs := p.unrecordedInputs(r, o); inputs != "" && p.requestOnce(r, "inputs "+inputs) {
		p.hasPendingInputs = true
		return newFinding(r, isReconciling)
	}
	var own *finding
	isUpToDate := o.Is(fluxstatus.Ready) && !o.Is(fluxstatus.Reconciling) && o.Status.LastAppliedRevision == revision
	if !isUpToDate || p.hasPendingRequest(r, o) {
		own = p.explainNotReady(r, o)
	}

	// Until this revision is applied, the objects in the inventory are about to change. With a kubeConfig,
	// they are in another cluster.
	isApplied := own == nil || o.HasReachedHealthChecks(revision)
	if own != nil && !own.failed && (!isApplied || p.hasPendingRequest(r, o)) {
		p.hasPendingInputs = true
	}
	if own != nil && (own.refused || p.retried[r]) && o.Spec.KubeConfig == nil {
		p.checkNestedAppliers(o)
	}
	if !isApplied || o.Spec.KubeConfig != nil {
		return own
	}
	return p.combine(r, own, p.checkInventory(r, o, own == nil))
}

// combine returns a Kustomization's finding, given that of its own status and that of the objects which it has applied.
func (p *pass) combine(r ref, own, nested *finding) *finding {
	// Flux's health check gives up at once on a stalled object, even if that is about to try its fix. So the object's own
	// finding decides, and Flux has to check again once it has recovered.
	defersToNested := own != nil && health.FailedOnStalledObjects(own.detail, "Deployment")
	const recovery = "recovery"
	if nested == nil {
		if defersToNested && p.requestOnce(r, recovery) {
			return newFinding(r, isReconciling)
		}
		return own
	}
	delete(p.requested, request{r, recovery})
	cause := nested.under(r)
	if own != nil && own.final && !defersToNested {
		cause.final = true
	}
	return cause
}

// belongsToSync reports whether an object is one of the syncs' own Kustomizations, and not nested in Git.
func (p *pass) belongsToSync(r ref) bool {
	for _, sync := range p.want.Syncs {
		for _, k := range sync.Kustomizations {
			if r == kustomizationOf(sync, k) {
				return true
			}
		}
	}
	return false
}

// revisionToApply returns the revision of a Kustomization's source or, if that has no artifact, the one that it last tried.
func (p *pass) revisionToApply(r ref, o *fluxObject) string {
	return cmp.Or(p.getSource(r.resolve(o.Spec.SourceRef)).Status.Artifact.Revision, o.Status.LastAttemptedRevision)
}

// unrecordedInputs describes the inputs of a Kustomization that a commit can change, and that its status does not record:
// the objects of substituteFrom that come from Git, and in some cases its source's artifact.
func (p *pass) unrecordedInputs(r ref, o *fluxObject) string {
	if !p.want.AllowWrites {
		return ""
	}
	inputs := ""
	if source := p.getSource(r.resolve(o.Spec.SourceRef)); source.HidesContent() || o.FailedBeforeAttempt() {
		inputs = source.Version()
	}
	for _, from := range o.Spec.PostBuild.SubstituteFrom {
		if slices.Contains(p.ownValues, r.resolve(from)) {
			continue
		}
		object, err := p.getValues(r.resolve(from))
		if err == nil && object.GetLabels()[fluxapi.KustomizationNameLabel] != "" {
			inputs += " " + object.GetResourceVersion()
		}
	}
	return inputs
}

// checkDependencies returns the finding for an object that is waiting for its dependencies. It requests a
// reconcile as soon as they are all ready, because Flux itself would retry only after 30 seconds.
func (p *pass) checkDependencies(r ref, o *fluxObject) *finding {
	isBlocked := slices.ContainsFunc(o.Spec.DependsOn, func(dependency fluxstatus.Reference) bool {
		return !p.isDependencyReady(r.resolve(dependency))
	})
	p.isAboutToApply = p.isAboutToApply || !isBlocked
	if !isBlocked && !p.hasPendingRequest(r, o) {
		p.requestReconcile(r)
	}
	f := newFinding(r, "is waiting for its dependencies")
	f.detail = o.Condition(fluxstatus.Ready).Message
	f.blocked = true
	return f
}

func (p *pass) isDependencyReady(r ref) bool {
	o := p.getFlux(r)
	if o == nil || !o.Is(fluxstatus.Ready) {
		return false
	}
	return r.Kind == fluxapi.HelmRelease || o.Status.LastAttemptedRevision == p.revisionToApply(r, o)
}

// explainNotReady turns an object's Ready condition into a finding.
func (p *pass) explainNotReady(r ref, o *fluxObject) *finding {
	ready := o.Condition(fluxstatus.Ready)
	hasFailed := ready.Status == metav1.ConditionFalse && ready.Reason != fluxstatus.ReasonHealthCheckCanceled
	if !hasFailed || p.hasPendingRequest(r, o) {
		return newFinding(r, isReconciling)
	}
	// A failure that predates this health check may have been fixed since. It counts only once a new reconcile
	// has repeated it.
	if p.firstSeen[r] == p.passes && p.want.AllowWrites && !p.hasRequested(r) {
		p.requestReconcile(r)
		return newFinding(r, isReconciling)
	}
	return failureOf(r, o)
}

// failureOf returns the finding for an object whose Ready condition is false.
func failureOf(r ref, o *fluxObject) *finding {
	ready := o.Condition(fluxstatus.Ready)
	f := newFinding(r, "failed ("+ready.Reason+")")
	f.detail = health.DetailOf(ready.Reason, ready.Message) + fluxstatus.Remedy(ready.Message)
	f.failed = ready.Reason != fluxstatus.ReasonSourceNotReady
	f.final = o.IsFinalFailure()
	f.refused = fluxstatus.IsRefusal(ready.Message)
	return f
}
