package kube

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
)

func (in *inspection) missing(r ref) *finding {
	in.damaged = true
	return &finding{trail: []ref{r}, trouble: "is missing", final: true}
}

func suspended(r ref) *finding {
	return &finding{trail: []ref{r}, trouble: "was suspended by hand; lift that with `flux resume`", final: true}
}

// source judges one of our sources. A source that cannot fetch leaves its kustomizations Ready, on
// the old artifact.
func (in *inspection) source(r ref, wanted string) *finding {
	o := in.flux(r)
	switch {
	case o == nil:
		return in.missing(r)
	case o.Spec.Suspend:
		return suspended(r)
	case !o.is("Ready"):
		return in.unready(r, o)
	case wanted != "" && health.HashOf(o.Status.Artifact.Revision) != wanted:
		return found(r, fmt.Sprintf("holds %s, not %s", health.Short(health.HashOf(o.Status.Artifact.Revision)), health.Short(wanted)))
	}
	return nil
}

// judge judges a Kustomization or a HelmRelease, once in each look: repositories hold circles.
func (in *inspection) judge(r ref) *finding {
	if f, done := in.judged[r]; done {
		return f
	}
	in.judged[r] = nil
	in.judged[r] = in.judgeOnce(r)
	return in.judged[r]
}

func (in *inspection) judgeOnce(r ref) *finding {
	o, ours := in.flux(r), in.isOurs(r)
	switch {
	case o == nil && ours:
		return in.missing(r)
	case o == nil:
		return found(r, "is missing")
	case o.Spec.Suspend && o.Labels[write.label] != "":
		return found(r, "is on hold for a write that has not finished")
	case o.Spec.Suspend && ours:
		return suspended(r)
	case o.Spec.Suspend:
		return nil
	}
	// Ours carry a token that changes with the values. Nested ones cannot, and must be asked.
	if _, asked := in.asked[r]; !asked && !ours && in.want.ValuesChanged {
		in.ask(r)
		return found(r, "has yet to read the new values")
	}

	ready := o.condition("Ready")
	if ready.Reason == "DependencyNotReady" {
		return in.wake(r, o)
	}
	revision, behind := in.revisionFor(r, o)
	if behind != nil {
		return behind
	}
	var own *finding
	if !o.is("Ready") || o.is("Reconciling") || o.Status.LastAppliedRevision != revision || in.isAnswering(r, o) {
		own = in.unready(r, o)
	}
	// Until this revision is applied, what lies below is about to change.
	checking := o.condition("Healthy")
	applied := own == nil || ready.Reason == "HealthCheckFailed" ||
		checking.Status == metav1.ConditionUnknown && strings.Contains(checking.Message, revision)
	if !applied || o.Spec.KubeConfig != nil {
		return own
	}
	below := in.below(o)
	if below == nil {
		return own
	}
	deeper := *below
	deeper.trail, deeper.final = append([]ref{r}, below.trail...), below.final || own != nil && own.final
	return &deeper
}

// revisionFor returns the revision that a Kustomization should apply, or why it has not tried to.
func (in *inspection) revisionFor(r ref, o *fluxObject) (string, *finding) {
	from := o.Spec.SourceRef.from(r)
	if _, known := resourceOf(from.Kind); r.Kind != "Kustomization" || !known {
		return o.Status.LastAppliedRevision, nil
	}
	source := in.flux(from)
	switch {
	case source == nil:
		return "", found(r, "waits for "+from.String()+", which is missing")
	case !source.is("Ready") && !source.Spec.Suspend:
		return "", in.unready(from, source)
	case o.Status.LastAttemptedRevision != source.Status.Artifact.Revision && !failsBeforeTrying(o):
		return "", found(r, "has yet to apply "+health.Short(health.HashOf(source.Status.Artifact.Revision)))
	}
	return source.Status.Artifact.Revision, nil
}

// failsBeforeTrying reports a failure, such as a missing path, that Flux meets before it notes the
// revision that it is trying.
func failsBeforeTrying(o *fluxObject) bool {
	ready := o.condition("Ready")
	return ready.Status == metav1.ConditionFalse && (ready.Reason == "ArtifactFailed" || ready.Reason == "AccessDenied")
}

func (in *inspection) below(o *fluxObject) (worst *finding) {
	for _, child := range o.inventory() {
		switch resource, _ := resourceOf(child.Kind); {
		case child.Kind == "Kustomization" || child.Kind == "HelmRelease":
			worst = worse(worst, in.judge(child))
		// Flux looks at workloads only as it applies them, and by default not at all.
		case resource.Group == "apps" && (o.Spec.Wait == nil || *o.Spec.Wait):
			worst = worse(worst, in.workload(child))
		}
	}
	return worst
}

// wake asks for a reconcile as soon as all that an object depends on is ready. Flux itself would
// look again after 30 seconds.
func (in *inspection) wake(r ref, o *fluxObject) *finding {
	blocked := slices.ContainsFunc(o.Spec.DependsOn, func(need ref) bool {
		other := in.flux(need.from(r))
		if other == nil || !other.is("Ready") {
			return true
		}
		_, behind := in.revisionFor(need.from(r), other)
		return behind != nil
	})
	if !blocked && !in.isAnswering(r, o) {
		in.ask(r)
	}
	return &finding{trail: []ref{r}, trouble: "waits for what it depends on", detail: o.condition("Ready").Message, blocked: true}
}

// unready words an object's Ready condition, and decides whether there is hope.
func (in *inspection) unready(r ref, o *fluxObject) *finding {
	ready := o.condition("Ready")
	if ready.Status != metav1.ConditionFalse || ready.Reason == "HealthCheckCanceled" || in.isAnswering(r, o) {
		return found(r, "is reconciling")
	}
	// A failure from before we began may have been mended since. So may one that names no revision.
	if _, asked := in.asked[r]; !asked && in.want.AllowWrites && (in.firstSeen[r] == in.looks || failsBeforeTrying(o)) {
		in.ask(r)
		return found(r, "is reconciling")
	}
	f := found(r, "failed ("+ready.Reason+")")
	f.detail = strings.Join(strings.Fields(ready.Message), " ")
	// Other failures may pass, such as a webhook that is still starting.
	f.final = o.is("Stalled") || strings.Contains(ready.Message, "(Invalid)") || strings.Contains(ready.Message, "failed to create typed patch") ||
		slices.Contains([]string{"BuildFailed", "ArtifactFailed", "HealthCheckFailed", "AccessDenied"}, ready.Reason) && r.Kind == "Kustomization"
	if strings.Contains(ready.Message, "strict mode") {
		f.detail += "; give it a value, or if it is not meant for Flux write it as $${…}, or annotate the object with " +
			"kustomize.toolkit.fluxcd.io/substitute: disabled"
	}
	return f
}
