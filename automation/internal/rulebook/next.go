package rulebook

import (
	"slices"
	"time"
)

// Verb is the kind of an Action.
type Verb int

const (
	// Stop means that the run has ended, or that there is none.
	Stop Verb = iota
	// Start means that the driver starts a cluster's step.
	Start
	// Wait means that steps are in flight, and nothing else may happen until one ends.
	Wait
	// Hold means that the run is paused or is waiting for approval.
	Hold
	// Soak means that the driver watches the wave's health until a given time.
	Soak
	// Check means that the driver runs the wave's checks, which either pass or fail the wave.
	Check
	// End means that the driver records the run's outcome.
	End
)

// Action is what a driver does next.
type Action struct {
	Verb Verb
	// Wave is the current wave. It is nil once every wave has passed or the run has ended.
	Wave *Wave
	// Cluster is the cluster to update, for Start.
	Cluster string
	// State is the run's state for Hold and Soak, and its outcome for End.
	State RunState
	// Until is when the soak ends, for Soak.
	Until time.Time
	// Cause is why the run fails, for End, if no cluster's or gate's message explains that.
	Cause string
}

// Next returns the next action of the latest run.
func (s *State) Next(now time.Time) Action {
	r := s.Run
	if !r.Unfinished() {
		if r != nil && r.InFlight > 0 { // it was aborted while steps were in flight
			return Action{Verb: Wait}
		}
		return Action{Verb: Stop}
	}
	wave := r.currentWave()
	if wave == nil {
		return r.finalAction()
	}

	next := r.nextPending()
	needsApproval := wave.Approval && r.ApprovedBy == ""
	mayProceed := !r.waveHasFailed() && !r.Paused && !needsApproval
	switch {
	case mayProceed && next != "" && r.InFlight < wave.Limit(r.Failures):
		return Action{Verb: Start, Wave: wave, Cluster: next}
	case r.InFlight > 0:
		return Action{Verb: Wait, Wave: wave}
	case r.waveHasFailed():
		return Action{Verb: End, Wave: wave, State: Failed}
	case r.Paused:
		return Action{Verb: Hold, Wave: wave, State: Paused}
	case needsApproval:
		return Action{Verb: Hold, Wave: wave, State: AwaitingApproval}
	case s.lacksVerification(wave):
		cause := "no cluster of wave " + wave.Name + " has verified the change; fix or unsuspend one, or skip them all"
		return Action{Verb: End, Wave: wave, State: Failed, Cause: cause}
	}
	if until := s.soakEnd(wave); now.Before(until) {
		return Action{Verb: Soak, Wave: wave, State: Soaking, Until: until}
	}
	return Action{Verb: Check, Wave: wave}
}

// finalAction ends a run whose waves have all passed. A rollback continues past the clusters that it
// cannot restore, so it fails here if there were any.
func (r *Run) finalAction() Action {
	end := Action{Verb: End, State: Succeeded}
	if !r.Plan.Rollback {
		return end
	}
	for target := range r.Plan.targets() {
		state := r.Steps[target.Cluster].State
		if state == Suspended {
			end.State = Failed
			end.Cause = target.Cluster + " is suspended, and was not rolled back; unsuspend it, and roll back again"
		} else if state.IsFailure() {
			end.State = Failed
		}
	}
	return end
}

// lacksVerification reports whether later waves would get a change that no cluster of this wave has
// verified, because its clusters have failed or are suspended. An operator can allow that by skipping
// every cluster of the wave.
func (s *State) lacksVerification(wave *Wave) bool {
	r := s.Run
	laterWaves := r.Plan.Waves[r.Wave+1:]
	if wave.Settled || !slices.ContainsFunc(laterWaves, Wave.mayChange) {
		return false
	}
	allSkipped := true
	for _, target := range wave.Targets {
		state := r.Steps[target.Cluster].State
		if state == Healthy && !s.isSuspended(target.Cluster) {
			return false
		}
		if state != Skipped {
			allSkipped = false
		}
	}
	return !allSkipped
}

func (s *State) isSuspended(cluster string) bool {
	c := s.Clusters[cluster]
	return c != nil && c.Suspended
}

// mayChange reports whether the wave has a planned change, or a part that the plan could not predict.
func (w Wave) mayChange() bool {
	return !w.Settled || slices.ContainsFunc(w.Targets, func(t Target) bool { return len(t.Unpredicted) > 0 })
}

// Limit returns how many of the wave's clusters may update at once after some have failed. MaxFailures
// lowers the limit, so that the budget is exceeded by at most one even if every update in flight fails.
// With a MaxFailures of 2, at most 3 clusters update at once, and one fewer after each failure.
func (w *Wave) Limit(failures int) int {
	if w.MaxFailures == nil {
		return w.Concurrency
	}
	return min(w.Concurrency, *w.MaxFailures-failures+1)
}

// soakEnd returns when the wave's soak ends, or the zero time if it has none. The soak starts when the
// last cluster became healthy with its target, in this run or an earlier one.
func (s *State) soakEnd(wave *Wave) time.Time {
	var end time.Time
	if wave.Soak <= 0 {
		return end
	}
	for _, target := range wave.Targets {
		c := s.Clusters[target.Cluster]
		if c == nil || s.Run.Steps[target.Cluster].State != Healthy {
			continue
		}
		if soaked := c.HealthySince.Add(wave.Soak); soaked.After(end) {
			end = soaked
		}
	}
	return end
}
