package aks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// object is one of Flux's objects as ARM reports it, with its Ready condition.
type object struct {
	arm.ObjectStatus
	status, reason, message string
	stalled                 bool
	since                   time.Time
}

func objectOf(status arm.ObjectStatus) object {
	o := object{ObjectStatus: status}
	for _, c := range status.StatusConditions {
		if c.Type == "Ready" {
			o.status, o.reason, o.since, o.message = c.Status, c.Reason, c.LastTransitionTime, strings.Join(strings.Fields(c.Message), " ")
		}
		o.stalled = o.stalled || c.Type == "Stalled" && c.Status == "True"
	}
	return o
}

// rank is higher for a better explanation.
func (o object) rank() int {
	switch {
	case o.reason == "DependencyNotReady":
		return 0
	case o.status != "False":
		return 1
	case strings.HasSuffix(o.Kind, "Repository") || o.Kind == "Bucket":
		return 4
	case o.AppliedBy != nil:
		return 3
	default:
		return 2
	}
}

// deepestCause picks among the objects that are not compliant.
func deepestCause(statuses []arm.ObjectStatus) (cause object, found bool) {
	var troubled []object
	for _, status := range statuses {
		if o := objectOf(status); o.ComplianceState != "Suspended" && (o.ComplianceState != "Compliant" || cmp.Or(o.status, "True") != "True") {
			troubled = append(troubled, o)
		}
	}
	if len(troubled) == 0 {
		return object{}, false
	}
	return slices.MaxFunc(troubled, func(a, b object) int { return a.rank() - b.rank() }), true
}

// report calls a failure final only if it arose after a time. ARM shows no generations, so an older
// one may be that of the commit before.
func (o object) report(written time.Time) health.Report {
	report := health.Report{Verdict: health.Progressing, Message: fmt.Sprintf("%s %s/%s is %s", o.Kind, o.Namespace, o.Name, o.ComplianceState), Detail: o.message}
	if o.reason != "" {
		report.Message += " (" + o.reason + ")"
	}
	if (o.stalled || o.reason == "HealthCheckFailed" || o.reason == "BuildFailed") && !o.since.Before(written.Truncate(time.Second)) {
		report.Verdict = health.Unhealthy
	}
	if strings.Contains(o.message, "flux-applier") {
		report.Message += ": it must be in its configuration's namespace, unless aks.extension.multiTenancy is false"
	}
	return report
}
