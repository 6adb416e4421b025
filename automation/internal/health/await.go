package health

import (
	"context"
	"fmt"
	"time"
)

const (
	// The interval between checks is a twentieth of the time already waited, within these limits.
	minInterval = 100 * time.Millisecond
	maxInterval = 3 * time.Second
	// progressDelay is how long a cause must last before it is reported as progress.
	progressDelay = 2 * time.Second
)

// Await repeats a check until the cluster is healthy, two checks in a row report the same failure, or the timeout
// has passed. It returns the last report, so a verdict of Progressing means a timeout. If the context ends, the
// verdict is Unknown and the message is the context's cause.
//
// If onProgress is not nil, Await calls it once for each cause that lasts for two seconds.
func Await(ctx context.Context, check Check, timeout time.Duration, onProgress func(Report)) Report {
	start := time.Now()
	var previous Report
	var causeSince time.Time
	reported := map[string]bool{}
	for {
		report := check(ctx)
		sameCause := report.Message == previous.Message
		if !sameCause {
			causeSince = time.Now()
		}
		// One check makes several reads, which may be inconsistent, so a failure must be seen twice.
		confirmed := sameCause && report.Verdict == Unhealthy && previous.Verdict == Unhealthy
		waited := time.Since(start)
		if report.Verdict == Healthy || confirmed || waited >= timeout {
			return report
		}
		if onProgress != nil && !reported[report.Message] && time.Since(causeSince) >= progressDelay {
			reported[report.Message] = true
			onProgress(report)
		}
		previous = report

		interval := min(max(waited/20, minInterval), maxInterval)
		select {
		case <-ctx.Done():
			return Report{Verdict: Unknown, Message: fmt.Sprint(context.Cause(ctx))}
		case <-time.After(interval):
		}
	}
}
