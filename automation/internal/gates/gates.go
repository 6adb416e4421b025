// Package gates runs a wave's gates: commands, URLs, Prometheus queries and the caller's own code.
//
// It keeps nothing between calls. A Prometheus gate is judged each time by a range query over the whole soak, so
// any process can resume a soak, and sees what happened while none was watching.
package gates

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// defaultTimeout limits a command or an HTTP gate that has no timeout of its own.
const defaultTimeout = 5 * time.Minute

// Checker runs gates. It is safe for concurrent use if Output and Custom are.
//
// Before, Sample and After return an *Error if a gate fails, and the context's cause if that ends first. They
// return no other errors. The Result is valid with an *Error too.
type Checker struct {
	// Fleet gives the folder of commands and files, and the secrets to mask.
	Fleet *fleet.Fleet
	// Env overrides variables of the process, for commands and for references.
	Env environ.Vars
	// Output receives what commands print, masked and in whole lines. It may be nil.
	Output io.Writer
	// Custom are the caller's own gates. After runs them last.
	Custom []Custom
}

// Custom is a rollout.Gate.
type Custom struct {
	Name  string
	Check func(context.Context, GatedWave) error
}

// GatedWave has the fields of rollout.Wave, which documents them.
type GatedWave struct {
	Run, Name string
	Clusters  []string
}

// Wave is a wave of a run, as far as its gates need to know it.
type Wave struct {
	// Run is the run's number.
	Run int
	// Name is the wave's name.
	Name string
	// Gates are all of its gates, from the run's plan.
	Gates []runplan.Gate
	// Clusters are those that are about to be written, for Before and Verify, and else the healthy ones.
	Clusters []Cluster
	// Soak is the planned length of the soak. Without one, a Prometheus gate judges only the present.
	Soak time.Duration
	// SoakStart is when the soak began, and is required if there is one. Before and Verify ignore it.
	SoakStart time.Time
	// Timeout limits each custom gate.
	Timeout time.Duration
}

// Before runs the gates that have before: true, in order, until one fails.
func (c Checker) Before(ctx context.Context, wave Wave) (Result, error) {
	wave.Soak = 0
	var result Result
	for _, g := range wave.gates(isBefore) {
		if err := c.run(ctx, g, wave, &result); err != nil {
			return result, err
		}
	}
	return result, nil
}

// Sample judges the soak so far by its Prometheus gates. It fails only for what time cannot fix: a value beyond a
// limit, too long a gap in the data, or a refused query. Anything else that would fail After is in Result.Pending.
func (c Checker) Sample(ctx context.Context, wave Wave) (Result, error) {
	var result Result
	for _, g := range wave.gates(isSampled) {
		if err := failure(ctx, g.Name, c.sampleMetric(ctx, g, wave, &result)); err != nil {
			return result, err
		}
	}
	return result, nil
}

// After judges the whole soak by its Prometheus gates. Then it runs the commands and URLs in order, and the custom
// gates. It stops at the first failure.
func (c Checker) After(ctx context.Context, wave Wave) (Result, error) {
	var result Result
	isOther := func(g runplan.Gate) bool { return !isBefore(g) && !isSampled(g) }
	for _, g := range slices.Concat(wave.gates(isSampled), wave.gates(isOther)) {
		if err := c.run(ctx, g, wave, &result); err != nil {
			return result, err
		}
	}
	for _, custom := range c.Custom {
		err := await.Call(ctx, wave.Timeout, func(ctx context.Context) error { return custom.Check(ctx, wave.gated()) })
		if err != nil {
			return result, failure(ctx, custom.Name, c.masker().newError(err, ""))
		}
		result.Passed = append(result.Passed, custom.Name)
	}
	return result, nil
}

// SampleInterval returns how often to call Sample, or zero if it has nothing to judge. Each call reads the whole
// soak, so a long soak is read less often than it is sampled. That delays a failure, and misses none.
func SampleInterval(gates []runplan.Gate, soak time.Duration) time.Duration {
	var intervals []time.Duration
	for _, g := range gates {
		if isSampled(g) {
			intervals = append(intervals, interval(g.Prometheus, soak))
		}
	}
	if len(intervals) == 0 || soak <= 0 {
		return 0
	}
	return max(slices.Min(intervals), min(soak/100, 5*time.Minute))
}

// run runs one gate of the fleet file to its verdict.
func (c Checker) run(ctx context.Context, g runplan.Gate, wave Wave, result *Result) error {
	var err error
	switch {
	case g.Prometheus != nil:
		err = c.judgeMetric(ctx, g, wave, result)
	case g.HTTP != "":
		err = c.pollURL(ctx, g)
	case len(g.Command) > 0:
		err = c.runCommand(ctx, g, wave.gated())
	default:
		err = errors.New("this version of fluxfleet does not know its kind; use the version that started the run")
	}
	if err == nil {
		result.Passed = append(result.Passed, g.Name)
	}
	return failure(ctx, g.Name, err)
}

// failure returns the error of a gate that ended with err, which may be nil. An interrupted gate has no verdict.
func failure(ctx context.Context, gate string, err error) error {
	if cause := context.Cause(ctx); cause != nil || err == nil {
		return cause
	}
	failed, isMasked := errors.AsType[*Error](err)
	if !isMasked {
		failed = masker(nil).newError(err, "")
	}
	failed.Gate = gate
	return failed
}

func isBefore(g runplan.Gate) bool { return g.Before }

func isSampled(g runplan.Gate) bool { return g.Prometheus != nil && !g.Before }

// gates returns the gates that include selects, each with a name.
func (w Wave) gates(include func(runplan.Gate) bool) []runplan.Gate {
	var selected []runplan.Gate
	for n, g := range w.Gates {
		if include(g) {
			g.Name = g.NameAt(n)
			selected = append(selected, g)
		}
	}
	return selected
}

func (w Wave) gated() GatedWave {
	gated := GatedWave{Run: strconv.Itoa(w.Run), Name: w.Name}
	for _, cluster := range w.Clusters {
		gated.Clusters = append(gated.Clusters, cluster.Name)
	}
	return gated
}
