package fluxclient

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Problems that several checks find.
const (
	isMissing       = "is missing"
	isReconciling   = "is reconciling"
	suspendedByHand = "was suspended by hand; resume it with `flux resume`"
)

// checkSource checks a sync's source. That is necessary because a source that cannot fetch leaves its
// Kustomizations Ready, on the old artifact. An empty wantedHash accepts any revision.
func (p *pass) checkSource(r ref, wantedHash string) *finding {
	source := p.getFlux(r)
	switch {
	case source == nil:
		return p.drift(r, isMissing)
	case source.Spec.Suspend:
		return finalFinding(r, suspendedByHand)
	case !source.is(conditionReady):
		return p.explainNotReady(r, source)
	}
	fetched := health.HashOf(source.Status.Artifact.Revision)
	if wantedHash != "" && fetched != wantedHash {
		return newFinding(r, fmt.Sprintf("is at revision %s, not %s", health.Short(fetched), health.Short(wantedHash)))
	}
	return nil
}

// checkApplier checks a Kustomization or a HelmRelease, with what is nested in it. It checks each only once in a
// pass, because inventories can form cycles.
func (p *pass) checkApplier(r ref) *finding {
	if result, isChecked := p.checked[r]; isChecked {
		return result
	}
	p.checked[r] = nil // a cycle that leads back here finds nothing
	result := p.checkApplierUncached(r)
	p.checked[r] = result
	return result
}

func (p *pass) checkApplierUncached(r ref) *finding {
	o := p.getFlux(r)
	isOurs := p.belongsToSync(r)
	switch {
	case o == nil && isOurs:
		return p.drift(r, isMissing)
	case o == nil:
		return newFinding(r, isMissing)
	case o.isHeld():
		return newFinding(r, "is on hold for a write that has not finished")
	case o.Spec.Suspend && isOurs:
		return finalFinding(r, suspendedByHand)
	case o.Spec.Suspend:
		return nil
	}
	// A sync's own Kustomizations get a new generation when the values change, through the values token.
	// Nested objects have no such token, so they need a reconcile request.
	if p.want.ValuesChanged && !isOurs && !p.hasRequested(r) {
		p.requestReconcile(r)
		return newFinding(r, "has not reconciled with the new values yet")
	}

	if o.condition(conditionReady).Reason == reasonDependencyNotReady {
		return p.checkDependencies(r, o)
	}
	revision, behind := p.revisionToApply(r, o)
	if behind != nil {
		return behind
	}
	var own *finding
	isUpToDate := o.is(conditionReady) && !o.is(conditionReconciling) && o.Status.LastAppliedRevision == revision
	if !isUpToDate || p.hasPendingRequest(r, o) {
		own = p.explainNotReady(r, o)
	}

	// Until this revision is applied, the objects in the inventory are about to change. With a kubeConfig,
	// they are in another cluster.
	isApplied := own == nil || o.hasReachedHealthChecks(revision)
	if own != nil && (own.refused || p.retried[r]) && o.Spec.KubeConfig == nil {
		p.checkNestedAppliers(o)
	}
	if !isApplied || o.Spec.KubeConfig != nil {
		return own
	}
	nested := p.checkInventory(o)
	if nested == nil {
		return own
	}
	cause := *nested
	cause.path = append([]ref{r}, nested.path...)
	if own != nil && own.final {
		cause.final = true
	}
	return &cause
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

// revisionToApply returns the revision that a Kustomization should apply, or the reason why it has not tried to.
// For a HelmRelease, or a source of an unknown kind, it returns the revision that was last applied.
func (p *pass) revisionToApply(r ref, o *fluxObject) (string, *finding) {
	sourceRef := o.Spec.SourceRef.withDefaultsFrom(r)
	if r.Kind != fluxapi.Kustomization || !fluxapi.IsSource(sourceRef.Kind) {
		return o.Status.LastAppliedRevision, nil
	}
	source := p.getFlux(sourceRef)
	switch {
	case source == nil:
		return "", newFinding(r, "is waiting for "+sourceRef.String()+", which is missing")
	case !source.is(conditionReady) && !source.Spec.Suspend:
		return "", p.explainNotReady(sourceRef, source)
	}
	revision := source.Status.Artifact.Revision
	if o.Status.LastAttemptedRevision != revision && !o.failedBeforeAttempt() {
		return "", newFinding(r, "has not applied revision "+health.Short(health.HashOf(revision))+" yet")
	}
	return revision, nil
}

// checkInventory checks the Kustomizations, HelmReleases and workloads that a Kustomization has applied.
func (p *pass) checkInventory(o *fluxObject) *finding {
	// Flux checks workloads only when it applies them, and by default not at all.
	checksWorkloads := o.Spec.Wait == nil || *o.Spec.Wait
	var worst *finding
	for _, child := range o.inventory() {
		switch {
		case child.isApplier():
			worst = worse(worst, p.checkApplier(child))
		case child.isWorkload() && checksWorkloads:
			worst = worse(worst, p.checkWorkload(child))
		}
	}
	return worst
}

// checkNestedAppliers adds the children of a refused Kustomization to the pass. They go on without it, and one of
// them may bring what it lacks.
func (p *pass) checkNestedAppliers(o *fluxObject) {
	for _, child := range o.inventory() {
		if child.isApplier() {
			p.checkApplier(child)
		}
	}
}

// checkDependencies returns the finding for an object that is waiting for its dependencies. It requests a
// reconcile as soon as they are all ready, because Flux itself would retry only after 30 seconds.
func (p *pass) checkDependencies(r ref, o *fluxObject) *finding {
	isBlocked := slices.ContainsFunc(o.Spec.DependsOn, func(dependency ref) bool {
		return !p.isDependencyReady(dependency.withDefaultsFrom(r))
	})
	p.isAboutToApply = p.isAboutToApply || !isBlocked
	if !isBlocked && !p.hasPendingRequest(r, o) {
		p.requestReconcile(r)
	}
	f := newFinding(r, "is waiting for its dependencies")
	f.detail = o.condition(conditionReady).Message
	f.blocked = true
	return f
}

func (p *pass) isDependencyReady(r ref) bool {
	o := p.getFlux(r)
	if o == nil || !o.is(conditionReady) {
		return false
	}
	_, behind := p.revisionToApply(r, o)
	return behind == nil
}

// explainNotReady turns an object's Ready condition into a finding.
func (p *pass) explainNotReady(r ref, o *fluxObject) *finding {
	ready := o.condition(conditionReady)
	hasFailed := ready.Status == metav1.ConditionFalse && ready.Reason != reasonHealthCheckCanceled
	if !hasFailed || p.hasPendingRequest(r, o) {
		return newFinding(r, isReconciling)
	}
	// A failure that predates this health check, or that names no revision, may have been fixed since. It
	// counts only once a new reconcile has repeated it.
	mayBeStale := p.firstSeen[r] == p.passes || o.failedBeforeAttempt()
	if mayBeStale && p.want.AllowWrites && !p.hasRequested(r) {
		p.requestReconcile(r)
		return newFinding(r, isReconciling)
	}

	f := newFinding(r, "failed ("+ready.Reason+")")
	f.detail = strings.Join(strings.Fields(ready.Message), " ")
	f.failed = ready.Reason != reasonSourceNotReady
	f.final = isFinalFailure(r, o)
	f.refused = invalidManifest.MatchString(ready.Message) || missingParent.MatchString(ready.Message)
	if strings.Contains(ready.Message, "strict mode") {
		f.detail += "; give the variable a value or, if it is not meant for Flux, write it as $${…} or annotate the object with " +
			fluxapi.SubstitutePolicy + ": " + fluxapi.Disabled
	}
	return f
}

// isFinalFailure reports whether a retry would repeat an object's failure. Other failures may be transient, such
// as that of an admission webhook that is still starting.
func isFinalFailure(r ref, o *fluxObject) bool {
	if o.is(conditionStalled) {
		return true
	}
	finalReasons := []string{reasonBuildFailed, reasonArtifactFailed, reasonHealthCheckFailed, reasonAccessDenied}
	return r.Kind == fluxapi.Kustomization && slices.Contains(finalReasons, o.condition(conditionReady).Reason)
}
