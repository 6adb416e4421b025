package rulebook

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrSelfApproval means that the person who started a run tried to approve a wave that forbids self-approval.
var ErrSelfApproval = errors.New("this wave must be approved by someone other than the person who started the run")

// ErrAmbiguous is matched when a command names no run, and could be meant for several.
var ErrAmbiguous = errors.New("name one with --run")

// CheckCommand checks an operator's command, such as approve, pause or skip, against the state. It returns nil
// if the command's event may be appended, and otherwise the reason why not. If the command is for a run and names none,
// it sets the only one that can be meant.
func (s *State) CheckCommand(e *Event) error {
	switch e.Kind {
	case ClusterSuspended, ClusterUnsuspended:
		return nil
	case FleetFrozen:
		return s.Freezes.Active(e.At).CheckAdd()
	case FleetUnfrozen:
		return s.Freezes.Active(e.At).CheckLift(e.Freeze.Select)
	}
	r, err := s.commandedRun(*e)
	if err != nil {
		return err
	}
	e.Run = r.Number
	switch e.Kind {
	case ClusterSkipped:
		return s.checkSkip(r, e.Cluster)
	case WaveApproved:
		return r.checkApproval(*e)
	default:
		return nil
	}
}

// Repeats reports whether a command has had its effect already, as after a double click or a retried request.
func (s *State) Repeats(e Event) bool {
	switch e.Kind {
	case ClusterSuspended, ClusterUnsuspended:
		return s.isSuspended(e.Cluster) == (e.Kind == ClusterSuspended)
	case FleetFrozen:
		return s.Freezes.Active(e.At).Has(e.Freeze.Begun(e.By, e.Message, e.At))
	case FleetUnfrozen:
		return false
	case RunAborted:
		return s.Find(e.Run) != nil && s.Find(e.Run).Outcome == Aborted
	}
	r, err := s.commandedRun(e)
	if err != nil {
		return false
	}
	switch e.Kind {
	case WaveApproved:
		return r.ApprovedBy != "" && r.checkApproval(e) == nil
	case RunPaused, RunResumed:
		return r.Paused == (e.Kind == RunPaused)
	case WindowsIgnored:
		return r.IgnoresWindows
	case ClusterSkipped:
		return r.Steps[e.Cluster] != nil && r.Steps[e.Cluster].State == Skipped
	default:
		return false
	}
}

// MaySkip reports whether a cluster can be skipped in a run now.
func (s *State) MaySkip(r *Run, cluster string) bool {
	step := r.Steps[cluster]
	if step == nil || !r.Unfinished() && (r.Outcome != Failed || r.HasSuccessor) {
		return false
	}
	isSuspended := step.State == Suspended || (step.State == Healthy && s.isSuspended(cluster))
	return step.State == Pending || step.State.IsFailure() || isSuspended
}

// commandedRun returns the run that a command is for. That is an open one or, for a skip, a failed one that can go on.
func (s *State) commandedRun(e Event) (*Run, error) {
	candidates := s.Open()
	for _, r := range slices.Backward(s.Runs) {
		hasFailedThere := r.Steps[e.Cluster] != nil && r.Steps[e.Cluster].State.IsFailure()
		mayBeMeant := r.Number == e.Run || hasFailedThere || len(candidates) == 0 && r == s.Latest()
		if e.Kind == ClusterSkipped && r.Outcome == Failed && !r.HasSuccessor && mayBeMeant {
			candidates = append(candidates, r)
		}
	}
	var described []string
	for _, r := range candidates {
		if r.Number == e.Run || e.Run == 0 && len(candidates) == 1 {
			return r, nil
		}
		described = append(described, s.Describe(r, e.At))
	}
	switch {
	case len(candidates) == 0:
		return nil, errors.New("no run is under way; start one with `fluxfleet rollout`")
	case e.Run == 0:
		return nil, fmt.Errorf("%d runs could be meant: %s; %w", len(candidates), strings.Join(described, ", and "), ErrAmbiguous)
	default:
		return nil, fmt.Errorf("run %d is not open, but %s; review its plan first", e.Run, strings.Join(described, ", and "))
	}
}

// Describe says where a run stands, as in "run 18 (sync shop) is waiting for approval of wave prod".
func (s *State) Describe(r *Run, now time.Time) string {
	subject := fmt.Sprint("run ", r.Number)
	if r.Plan.Scope != nil {
		subject += " (" + r.Plan.Scope.String() + ")"
	}
	switch next := s.Next(r, now); {
	case !r.Unfinished():
		return subject + " has ended as " + string(r.Outcome)
	case next.State == AwaitingApproval:
		return subject + " is waiting for approval of wave " + next.Wave.Name
	case next.State == Soaking:
		return subject + " is soaking wave " + next.Wave.Name
	case next.State == Paused:
		return subject + " is paused"
	case next.Verb == Hold || next.Verb == Queue:
		return subject + " is waiting, since " + next.Cause
	default:
		return subject + " is unfinished"
	}
}

func (s *State) checkSkip(r *Run, cluster string) error {
	if s.MaySkip(r, cluster) {
		return nil
	}
	return fmt.Errorf("run %d has no cluster %s that is pending, suspended or has failed; see `fluxfleet status`", r.Number, cluster)
}

// checkApproval accepts an approval only for the current wave, so the waves before it have passed their checks.
func (r *Run) checkApproval(e Event) error {
	wave := r.CurrentWave()
	if wave == nil || wave.Name != e.Wave || !wave.Approval {
		return fmt.Errorf("run %d is not waiting for wave %s to be approved; see `fluxfleet status`", r.Number, e.Wave)
	}
	if wave.ForbidSelfApproval && strings.EqualFold(e.By, r.By) {
		return ErrSelfApproval
	}
	return nil
}

// applyCommand applies the event of an operator's command.
func (s *State) applyCommand(r *Run, e Event) {
	switch e.Kind {
	case WaveApproved:
		r.ApprovedBy = e.By
	case RunPaused, RunResumed:
		r.Paused = e.Kind == RunPaused
		r.PausedBy = e.By
	case RunAborted:
		s.endRun(r, Aborted, e)
	case WindowsIgnored:
		r.IgnoresWindows = true
	case ClusterSkipped:
		r.skip(e)
	case ClusterSuspended, ClusterUnsuspended:
		if c := s.Clusters[e.Cluster]; c != nil {
			c.Suspended = e.Kind == ClusterSuspended
			c.Touched = e.At
		}
	case FleetFrozen, FleetUnfrozen:
		s.applyFreeze(e)
	}
}

// skip marks a cluster as skipped. If that brings a failed run's wave back within its failure budget, the
// run becomes unfinished again and can be resumed.
func (r *Run) skip(e Event) {
	step := r.Steps[e.Cluster]
	step.HadFailed = step.State.IsFailure()
	if step.HadFailed {
		step.Message = "skipped by " + e.By + " after it failed: " + step.Message
	} else {
		step.Message = "skipped by " + e.By
	}
	r.setStepState(e.Cluster, Skipped)
	if r.Outcome == Failed && r.CurrentWave() != nil && !r.waveHasFailed() {
		r.Outcome = ""
		r.AwaitsRollback = false
		r.Cause = ""
		r.Ended = time.Time{}
	}
}
