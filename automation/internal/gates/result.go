package gates

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// Error is the failure of a gate. Its exported texts are masked, bounded and safe to print, so they can be stored.
type Error struct {
	// Gate is the gate's name, or its position in the wave, counted from 1.
	Gate string
	// Cluster is the cluster for which a Prometheus gate failed. It is empty for other gates.
	Cluster string
	// Reason is one line of at most MaxReasonBytes.
	Reason string
	// Output is the end of what a command printed, the beginning of an HTTP response, or a query with its
	// offending samples. It has at most MaxOutputBytes, and may be empty.
	Output string

	cause error
}

// Error returns one line, without the Output.
func (e *Error) Error() string {
	if e.Cluster != "" {
		return fmt.Sprintf("the gate %s failed for cluster %s: %s", e.Gate, e.Cluster, e.Reason)
	}
	return fmt.Sprintf("the gate %s failed: %s", e.Gate, e.Reason)
}

// Unwrap returns the cause, for errors.Is. Its text is not masked.
func (e *Error) Unwrap() error { return e.cause }

// Result is what the gates saw.
type Result struct {
	// Passed names the gates that have passed, in order.
	Passed []string
	// Series has one entry for each gate and cluster that had data.
	Series []Series
	// Pending has a line for each gate that Sample could not yet judge for some cluster. It is safe to print.
	Pending []string
}

const (
	// MaxSeriesPoints is the most points that a Series has.
	MaxSeriesPoints = 60
	// maxRecordedSeries is how many series of one gate the run record keeps.
	maxRecordedSeries = 5
)

// Series is the course of a gate's metric on the clusters that share one query.
type Series struct {
	Gate     string
	Clusters []string
	// Points are in order of time. Each is the worst finite sample of its part of the soak, so a spike stays visible.
	Points []runplan.Point
	// margin is how near the points come to a limit.
	margin float64
}

// Verdicts returns the results to record: of the gates that have passed, and of the one that failed, if any did.
func (r Result) Verdicts(failure *Error) []runplan.GateResult {
	var verdicts []runplan.GateResult
	for _, name := range r.Passed {
		verdicts = append(verdicts, runplan.GateResult{Name: name, Series: r.worstSeries(name)})
	}
	if failure != nil {
		verdicts = append(verdicts, runplan.GateResult{Name: failure.Gate, Failed: true, Series: r.worstSeries(failure.Gate)})
	}
	return verdicts
}

func (r Result) worstSeries(gate string) []runplan.Series {
	all := slices.DeleteFunc(slices.Clone(r.Series), func(s Series) bool { return s.Gate != gate })
	slices.SortStableFunc(all, func(a, b Series) int { return cmp.Compare(a.margin, b.margin) })
	var worst []runplan.Series
	for _, s := range all[:min(len(all), maxRecordedSeries)] {
		worst = append(worst, runplan.Series{Cluster: s.Clusters[0], Others: len(s.Clusters) - 1, Points: s.Points})
	}
	return worst
}
