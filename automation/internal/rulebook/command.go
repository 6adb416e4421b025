package rulebook

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrSelfApproval means that the person who started a run tried to approve a wave that forbids self-approval.
var ErrSelfApproval = errors.New("this wave must be approved by someone other than the person who started the run")

// CheckCommand checks an operator's command, such as approve, pause or skip, against the state. It returns nil
// if the command's event may be appended, and otherwise the reason why not.
func (s *State) CheckCommand(e Event) error {
	r := s.Run
	runHasFailed := r != nil && r.Outcome == Failed
	switch {
	case e.Kind == ClusterSuspended || e.Kind == ClusterUnsuspended:
		return nil
	case e.Kind == ClusterSkipped && (r.Unfinished() || runHasFailed):
		return s.checkSkip(e.Cluster)
	case !r.Unfinished():
		return errors.New("no run is under way; start one with `fluxfleet rollout`")
	case e.Kind == WaveApproved:
		return r.checkApproval(e)
	default:
		return nil
	}
}

func (s *State) checkSkip(cluster string) error {
	if step := s.Run.Steps[cluster]; step != nil {
		isSuspended := step.State == Suspended || (step.State == Healthy && s.isSuspended(cluster))
		if step.State == Pending || step.State.IsFailure() || isSuspended {
			return nil
		}
	}
	return fmt.Errorf("run %d has no cluster %s that is pending, suspended or has failed; see `fluxfleet status`", s.Run.Number, cluster)
}

// checkApproval accepts an approval only for the current wave, so the waves before it have passed their checks.
func (r *Run) checkApproval(e Event) error {
	if e.Run != r.Number {
		return fmt.Errorf("the approval is for run %d, but the current run is %d; review its plan first", e.Run, r.Number)
	}
	wave := r.currentWave()
	if wave == nil || wave.Name != e.Wave || !wave.Approval {
		return fmt.Errorf("run %d is not waiting for wave %s to be approved; see `fluxfleet status`", r.Number, e.Wave)
	}
	if wave.ForbidSelfApproval && strings.EqualFold(e.By, r.By) {
		return ErrSelfApproval
	}
	return nil
}

// applyCommand applies the event of an operator's command.
func (s *State) applyCommand(e Event) {
	switch e.Kind {
	case WaveApproved:
		s.Run.ApprovedBy = e.By
	case RunPaused, RunResumed:
		s.Run.Paused = e.Kind == RunPaused
	case RunAborted:
		s.endRun(Aborted, e.At)
	case ClusterSkipped:
		s.Run.skip(e)
	case ClusterSuspended, ClusterUnsuspended:
		if c := s.Clusters[e.Cluster]; c != nil {
			c.Suspended = e.Kind == ClusterSuspended
		}
	}
}

// skip marks a cluster as skipped. If that brings a failed run's wave back within its failure budget, the
// run becomes unfinished again and can be resumed.
func (r *Run) skip(e Event) {
	r.setStepState(e.Cluster, Skipped)
	r.Steps[e.Cluster].Message = "skipped by " + e.By
	if r.Outcome == Failed && r.currentWave() != nil && !r.waveHasFailed() {
		r.Outcome = ""
		r.Cause = ""
		r.Ended = time.Time{}
	}
}
