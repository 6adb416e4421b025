package recordview

import (
	"cmp"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/report"
)

// AddHealth combines what the record says of a cluster with the result of a health check at some time. step is the cluster's
// entry in View.Steps.
func AddHealth(c *report.ClusterStatus, step Step, now rulebook.Result, at time.Time) {
	c.Revisions = emptyIfNil(now.Revisions)
	c.Health = report.ClusterState(now.State)
	c.CheckedAt = at

	// In these states the cluster can be healthy on its earlier release, which must not look like the run's success.
	isAwaited := c.State == report.Pending && step.Run != nil && step.Run.Ended.IsZero()
	lacksChange := isAwaited || c.State == report.Skipped || c.State == report.NotApplied || c.State == report.Updating
	switch {
	case c.State == report.Updating && step.Run.State == report.Running:
	case c.Health == report.Healthy && lacksChange:
		c.Message = cmp.Or(c.Message, now.Message)
	case c.State == report.NotApplied && now.Message != "":
		c.State = c.Health
		c.Message = now.Message + " (its last write failed: " + c.Message + ")"
	default:
		c.State = c.Health
		c.Message = now.Message
	}
}
