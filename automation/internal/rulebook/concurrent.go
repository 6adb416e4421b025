package rulebook

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// Runs whose scopes do not overlap only take turns at writing to a cluster. Of two runs that overlap, the newer never
// passes the older: at a wave that the older has not left, it queues if the older is at work there, and otherwise
// supersedes it. So no cluster gets an older run's release after a newer one's.

// abandonedAfter is how long a run that could go on may have no driver before a newer run stops queueing behind it.
const abandonedAfter = 15 * time.Second

// meetOlderRuns returns what a run must do about older runs before it enters its current wave, if anything.
func (s *State) meetOlderRuns(r *Run, wave *Wave, now time.Time) (Action, bool) {
	for _, older := range s.Open() {
		isInTheWay := older.Number < r.Number && older.Overlaps(r.Plan.Scope) &&
			slices.ContainsFunc(wave.Targets, func(t Target) bool { return older.HasAhead(t.Cluster) })
		if !isInTheWay || wave.Settled && r.agreesWith(older, wave.AllTargets()) {
			continue
		}
		next := s.nextAlone(older, now)
		if older.Plan.Rollback || s.isAtWorkIn(wave, older, next, now) {
			cause := fmt.Sprintf("run %d has not left wave %s yet", older.Number, wave.Name)
			return Action{Verb: Queue, Wave: wave, State: Queued, Other: older.Number, Until: next.SoakEnds(), Cause: cause}, true
		}
		cause := fmt.Sprintf("run %d has reached wave %s, and superseded it", r.Number, wave.Name)
		return Action{Verb: Supersede, Wave: wave, Other: older.Number, Cause: cause}, true
	}
	return Action{}, false
}

// isAtWorkIn reports whether an older run is updating, soaking or checking some of a wave's clusters.
func (s *State) isAtWorkIn(wave *Wave, older *Run, next Action, now time.Time) bool {
	isInWave := slices.ContainsFunc(wave.Targets, func(t Target) bool {
		step := older.Steps[t.Cluster]
		return step != nil && step.Wave == older.Wave
	})
	if !isInWave || !older.HasEntered || next.Verb == Hold {
		return false
	}
	idleSince := slices.MaxFunc([]time.Time{older.Updated, s.SoakEnd(older)}, time.Time.Compare)
	return older.Lease != nil || now.Sub(idleSince) < abandonedAfter
}

// agreesWith reports whether another run has the same releases as some of the run's targets, in the syncs and on the
// clusters that both runs have.
func (r *Run) agreesWith(other *Run, targets iter.Seq[*Target]) bool {
	common := r.Plan.Scope.Within(other.Plan.Scope)
	for target := range targets {
		others := other.Target(target.Cluster)
		if others != nil && slices.ContainsFunc(target.Only(common).ChangedPieces(others.Only(common)), common.Has) {
			return false
		}
	}
	return true
}

// supersede ends a run in favour of a newer one. Its steps in flight finish. A pause passes to the newer run, because
// whoever paused did not want those clusters to change.
func (s *State) supersede(r, successor *Run, e Event) {
	s.endRun(r, Superseded, e)
	r.Cause = e.Message
	s.takeOverChanges(successor)
	if r.Paused && !successor.Paused {
		successor.Paused = true
		successor.PausedBy = r.PausedBy
	}
	for piece, digest := range r.Plan.Digests {
		if s.Seen[piece] == digest && successor.Plan.Digests[piece] == "" { // no run is left to ship it
			delete(s.Seen, piece)
		}
	}
}

// occupant returns the other run whose step keeps a run from starting on a cluster, or nil. The syncs of a cluster share
// one stack, so a step holds the cluster's lease until it has written. Against an overlapping run, it does until it ends.
func (s *State) occupant(r *Run, cluster string) *Run {
	for _, other := range s.Runs {
		step := other.Steps[cluster]
		isUpdating := other != r && step != nil && step.State == Updating
		if isUpdating && (!step.IsWritten || other.Overlaps(r.Plan.Scope)) {
			return other
		}
	}
	return nil
}
