package rulebook

import (
	"slices"
	"time"
)

// Verb says what a driver is to do.
type Verb int

const (
	// Stop means that the run has ended.
	Stop Verb = iota
	// Start begins a cluster's step.
	Start
	// Wait means that steps are in flight, and nothing else may happen until one ends.
	Wait
	// Hold means that the run waits for a person.
	Hold
	// Soak means watching the wave until a time.
	Soak
	// Check runs the wave's checks, which then pass it or fail it.
	Check
	// End ends the run.
	End
)

// Action is the next thing to do.
type Action struct {
	Verb    Verb
	Wave    *Wave
	Cluster string    // Start
	State   RunState  // Hold, Soak and End
	Until   time.Time // Soak
	Cause   string    // End, where no cluster or gate says why
}

// Next says what the latest run does next.
func (s *State) Next(now time.Time) Action {
	r := s.Run
	switch {
	case r != nil && r.Outcome != "" && r.InFlight > 0: // aborted
		return Action{Verb: Wait}
	case !r.Unfinished():
		return Action{Verb: Stop}
	case r.Wave == len(r.Plan.Waves):
		return r.conclusion()
	}
	wave, next := &r.Plan.Waves[r.Wave], r.nextPending()
	unapproved := wave.Approval && r.ApprovedBy == ""
	switch {
	case !r.hasFailed() && !r.Paused && !unapproved && next != "" && r.InFlight < wave.Limit(r.Failures):
		return Action{Verb: Start, Wave: wave, Cluster: next}
	case r.InFlight > 0:
		return Action{Verb: Wait, Wave: wave}
	case r.hasFailed():
		return Action{Verb: End, Wave: wave, State: Failed}
	case r.Paused:
		return Action{Verb: Hold, Wave: wave, State: Paused}
	case unapproved:
		return Action{Verb: Hold, Wave: wave, State: AwaitingApproval}
	}
	if !s.isVouchedFor(wave) {
		return Action{Verb: End, Wave: wave, State: Failed, Cause: "no cluster of wave " + wave.Name + " has verified the change; mend or unsuspend one, or skip them all"}
	}
	if until := s.soakEnd(wave); now.Before(until) {
		return Action{Verb: Soak, Wave: wave, State: Soaking, Until: until}
	}
	return Action{Verb: Check, Wave: wave}
}

// conclusion lets a rollback go past the clusters that it cannot bring back, and still fail.
func (r *Run) conclusion() Action {
	end := Action{Verb: End, State: Succeeded}
	for target := range r.Plan.targets() {
		if state := r.Steps[target.Cluster].State; r.Plan.Rollback && state == Suspended {
			end.State, end.Cause = Failed, target.Cluster+" is suspended, and was not rolled back; unsuspend it, and roll back again"
		} else if r.Plan.Rollback && state.IsFailure() {
			end.State = Failed
		}
	}
	return end
}

// isVouchedFor keeps a change from the waves after one whose clusters have all failed or are suspended.
func (s *State) isVouchedFor(wave *Wave) bool {
	r, allSkipped := s.Run, true
	if wave.Settled || !slices.ContainsFunc(r.Plan.Waves[r.Wave+1:], Wave.mayChange) {
		return true
	}
	for _, target := range wave.Targets {
		state, c := r.Steps[target.Cluster].State, s.Clusters[target.Cluster]
		if state == Healthy && (c == nil || !c.Suspended) {
			return true
		}
		allSkipped = allSkipped && state == Skipped
	}
	return allSkipped
}

func (w Wave) mayChange() bool {
	return !w.Settled || slices.ContainsFunc(w.Targets, func(t Target) bool { return len(t.Unpredicted) > 0 })
}

// Limit returns how many of a wave's clusters may be in flight. Within a failure budget, that is no
// more than could all fail with only the last one breaking it.
func (w *Wave) Limit(failures int) int {
	if w.MaxFailures == nil {
		return w.Concurrency
	}
	return min(w.Concurrency, *w.MaxFailures-failures+1)
}

func (r *Run) hasFailed() bool {
	budget := r.Plan.Waves[r.Wave].MaxFailures
	return r.Refusal != "" || r.Failures > 0 && (budget == nil || r.Failures > *budget)
}

// soakEnd counts from when the last cluster came to run its target well, in this run or an earlier one.
func (s *State) soakEnd(wave *Wave) (end time.Time) {
	for _, target := range wave.Targets {
		if c := s.Clusters[target.Cluster]; wave.Soak > 0 && c != nil && s.Run.Steps[target.Cluster].State == Healthy && c.Since.Add(wave.Soak).After(end) {
			end = c.Since.Add(wave.Soak)
		}
	}
	return end
}
