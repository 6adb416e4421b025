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
	// quickInterval replaces minInterval as long as checks are quick, and find no failure.
	quickInterval = 20 * time.Millisecond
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
		checkStart := time.Now()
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

		select {
		case <-ctx.Done():
			return Report{Verdict: Unknown, Message: fmt.Sprint(context.Cause(ctx))}
		case <-time.After(interval(report.Verdict, time.Since(checkStart), waited)):
		}
	}
}

// interval returns how long to wait after a check that took some time.
func interval(verdict Verdict, took, waited time.Duration) time.Duration {
	least := minInterval
	if verdict == Progressing {
		least = min(max(2*took, quickInterval), minInterval)
	}
	return min(max(waited/20, least), maxInterval)
}
