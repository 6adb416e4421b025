package overview

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/recordview"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
	"github.com/fluxfleet/fluxfleet/automation/report"
)

// Run is a run with its waves.
type Run struct {
	report.Run
	// Commits are the revisions that it brings to some cluster.
	Commits []SyncCommit `json:"commits,omitempty"`
	// Undo is the rollback that undoes it or, if it is a rollback that has not succeeded, tries it again. It is nil if there is none.
	Undo *Undo `json:"undo,omitempty"`
	// IgnoresWindows says that someone has overridden its waves' windows.
	IgnoresWindows bool      `json:"ignoresWindows,omitempty"`
	Waves          []RunWave `json:"waves"`
}

// Undo holds the options of a rollback.
type Undo struct {
	Syncs  []string `json:"syncs,omitempty"`
	Select string   `json:"select,omitempty"`
	To     string   `json:"to,omitempty"`
}

// RunWave is how one wave of a run has fared.
type RunWave struct {
	Name  string    `json:"name"`
	State WaveState `json:"state"`
	// Approval says that the run needs an approval to enter it, and ForbidSelfApproval that its starter may not give that.
	Approval           bool `json:"approval,omitempty"`
	ForbidSelfApproval bool `json:"forbidSelfApproval,omitempty"`
	// ApprovedBy is who has given it.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// SoakSeconds is the length of its soak.
	SoakSeconds float64 `json:"soakSeconds,omitempty"`
	// Passed is when it passed.
	Passed time.Time `json:"passed,omitzero"`
	Gates  []Gate    `json:"gates,omitempty"`
	Steps  []Step    `json:"steps"`
}

// WaveState is the state of a wave in a run. Later releases may add states.
type WaveState string

// The states of a wave.
const (
	WavePassed WaveState = "passed"
	// WaveUnchanged means that it had passed with the same releases before, so the run only checked its health.
	WaveUnchanged WaveState = "unchanged"
	WaveCurrent   WaveState = "current"
	WaveUpcoming  WaveState = "upcoming"
	WaveFailed    WaveState = "failed"
	// WaveStopped means that the run was aborted or superseded there.
	WaveStopped    WaveState = "stopped"
	WaveNotReached WaveState = "not-reached"
)

// Gate is one gate of a wave in a run.
type Gate struct {
	Name string `json:"name"`
	// State is passed, failed, pending, not-run, or unknown if the record is older than gates' results.
	State string `json:"state"`
	// Query, Min and Max are those of a Prometheus gate. Series are the five at most that came nearest to its limits.
	Query  string           `json:"query,omitempty"`
	Min    *float64         `json:"min,omitempty"`
	Max    *float64         `json:"max,omitempty"`
	Series []runplan.Series `json:"series,omitempty"`
}

// Step is the update of one cluster in a run.
type Step struct {
	Cluster string `json:"cluster"`
	// State is also Suspended for a pending cluster that is suspended now.
	State   report.ClusterState `json:"state"`
	Message string              `json:"message,omitempty"`
	// HasFailed says that it failed, even if it has been skipped since.
	HasFailed bool `json:"failed,omitempty"`
	// MaySkip says that it can be skipped now.
	MaySkip bool `json:"maySkip,omitempty"`
}

// AwaitedApproval returns the wave for which the run can be approved now, or nil.
func (r Run) AwaitedApproval() *RunWave {
	for i, wave := range r.Waves {
		if wave.State == WaveCurrent && wave.Approval && wave.ApprovedBy == "" {
			return &r.Waves[i]
		}
	}
	return nil
}

// Run returns a run, and the fleet's status with checks as for Status. Of a run that has ended and been followed, it may know only
// the outcome. The run is nil if that is not known either.
func (r Reader) Run(ctx context.Context, id string, checks map[string]Check) (run *Run, status *report.Status, err error) {
	number, _ := strconv.Atoi(id) // there is no run 0
	urls := r.gitURLs(ctx)
	err = r.Record.Read(ctx, func(s *rulebook.State) {
		b := r.newBuilder(s, checks, urls)
		status = b.status
		if stored := s.Find(number); stored != nil {
			run = new(b.run(stored))
		} else if outcome := s.Outcomes[number]; outcome != "" {
			run = &Run{Run: report.Run{ID: strconv.Itoa(number), State: report.RunState(outcome), Followed: true}, Waves: []RunWave{}}
		}
	})
	return run, status, err
}

func (b *builder) run(stored *rulebook.Run) Run {
	run := Run{Run: recordview.RunOf(b.state, stored), Undo: b.undo(stored), IgnoresWindows: stored.IgnoresWindows, Waves: []RunWave{}}
	run.Commits = b.commits.of(&stored.Plan, func(target *rulebook.Target, sync string) bool { return b.isBroughtBy(stored, target, sync) })
	for index := range stored.Plan.Waves {
		run.Waves = append(run.Waves, b.runWave(stored, index))
	}
	return run
}

func (b *builder) undo(run *rulebook.Run) *Undo {
	undo := &Undo{Syncs: run.Plan.Scope, Select: run.Plan.Select, To: run.Plan.To}
	if run.Plan.Rollback {
		if run.HasSuccessor || run.Outcome != rulebook.Failed && run.Outcome != rulebook.Aborted {
			return nil
		}
		return undo
	}
	// A rollback of the run's scope undoes the latest change to each of its syncs or, without a scope, the latest of all.
	latest := map[string]deployed.Undo{}
	for _, entry := range b.state.Clusters {
		for piece, change := range entry.Undo {
			if run.Plan.Scope == nil {
				piece = desired.Shared
			}
			if run.Plan.Scope.Has(piece) && change.IsLaterThan(latest[piece]) {
				latest[piece] = change
			}
		}
	}
	maps.DeleteFunc(latest, func(_ string, change deployed.Undo) bool { return change.Run != run.Number || change.Before == nil })
	if len(latest) == 0 {
		return nil
	}
	if run.Plan.Scope != nil {
		undo.Syncs = slices.Sorted(maps.Keys(latest))
	}
	return undo
}

// isBroughtBy reports whether a run moves a sync's revision on a target's cluster, or has done so.
func (b *builder) isBroughtBy(run *rulebook.Run, target *rulebook.Target, sync string) bool {
	entry := b.state.Clusters[target.Cluster]
	switch {
	case run.Plan.Rollback:
		return !slices.Contains(run.Plan.Kept[target.Cluster], sync)
	case entry == nil:
		return true
	}
	before := b.known[target.Cluster].Verified
	if change := entry.Undo[sync]; change.Run == run.Number {
		before = change.Before
	} else if run.Steps[target.Cluster].State == rulebook.Healthy {
		return false
	}
	return target.Revisions[sync].Hash != before.ReleaseOrZero().Revisions[sync].Hash
}

func (b *builder) runWave(run *rulebook.Run, index int) RunWave {
	planned := &run.Plan.Waves[index]
	result := run.Results[planned.Name]
	wave := RunWave{
		Name: planned.Name, State: waveState(run, index), Approval: planned.Approval, ForbidSelfApproval: planned.ForbidSelfApproval,
		ApprovedBy: result.ApprovedBy, SoakSeconds: planned.Soak.Seconds(), Passed: result.Passed, Steps: []Step{},
	}
	if index == run.Wave { // a change that the plan did not show takes an approval back
		wave.ApprovedBy = run.ApprovedBy
	}
	if !planned.Settled {
		wave.Gates = gatesOf(planned.Gates, result.Gates, stateWithoutVerdict(wave))
	}
	for _, target := range planned.Targets {
		stored := run.Steps[target.Cluster]
		step := Step{
			Cluster: target.Cluster, State: report.ClusterState(stored.State), Message: stored.Message,
			HasFailed: stored.HadFailed || stored.State.IsFailure(), MaySkip: b.state.MaySkip(run, target.Cluster),
		}
		if stored.State == rulebook.Pending && b.known[target.Cluster].Suspended {
			step.State = report.Suspended
		}
		wave.Steps = append(wave.Steps, step)
	}
	return wave
}

func waveState(run *rulebook.Run, index int) WaveState {
	planned := run.Plan.Waves[index]
	hasFailure := func(target rulebook.Target) bool {
		state := run.Steps[target.Cluster].State
		return state.IsFailure() || state == rulebook.Suspended
	}
	switch {
	case index < run.Wave && run.Plan.Rollback && slices.ContainsFunc(planned.Targets, hasFailure): // a rollback goes on after a failure
		return WaveFailed
	case index < run.Wave && planned.Settled && !run.Plan.Rollback:
		return WaveUnchanged
	case index < run.Wave:
		return WavePassed
	case index > run.Wave && run.Unfinished():
		return WaveUpcoming
	case index > run.Wave:
		return WaveNotReached
	case run.Unfinished():
		return WaveCurrent
	case run.Outcome == rulebook.Failed:
		return WaveFailed
	default:
		return WaveStopped
	}
}

// stateWithoutVerdict returns the state of a wave's gate for which the record has no result.
func stateWithoutVerdict(wave RunWave) string {
	switch {
	case wave.State == WaveCurrent || wave.State == WaveUpcoming:
		return "pending"
	case wave.State == WavePassed && wave.Passed.IsZero(): // an older record has no results
		return "unknown"
	default:
		return "not-run"
	}
}

// gatesOf returns the planned gates with their results, followed by the caller's own gates, which no plan has.
func gatesOf(planned []runplan.Gate, results []runplan.GateResult, otherwise string) []Gate {
	var gates []Gate
	for index, g := range planned {
		gate := Gate{Name: g.NameAt(index), State: otherwise}
		if g.Prometheus != nil {
			gate.Query = g.Prometheus.Query
			gate.Min = g.Prometheus.Min
			gate.Max = g.Prometheus.Max
		}
		gates = append(gates, gate)
	}
	for _, result := range results {
		index := slices.IndexFunc(gates, func(gate Gate) bool { return gate.Name == result.Name })
		if index < 0 {
			index = len(gates)
			gates = append(gates, Gate{Name: result.Name})
		}
		gates[index].Series = result.Series
		gates[index].State = "passed"
		if result.Failed {
			gates[index].State = "failed"
		}
	}
	return gates
}

// Standing returns a digest that changes with what a run has left to do in some waves.
func Standing(waves ...RunWave) string {
	digest := sha256.New()
	for _, wave := range waves {
		fmt.Fprintln(digest, wave.State)
		for _, step := range wave.Steps {
			isLeftOut := step.State == report.Skipped || step.State == report.Suspended || step.HasFailed
			if isLeftOut || step.State == report.Pending && step.Message != "" {
				fmt.Fprintln(digest, step.Cluster, step.State, step.Message)
			}
		}
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}
