package rulebook

import "cmp"

// recordUndo stores a cluster's rollback target before a run changes the cluster. It prefers the promoted
// target, since a release that was healthy but whose wave did not pass is not safe to return to.
func (s *State) recordUndo(e Event, c *Cluster) {
	if s.Run.Plan.Rollback || c.Target.Equal(c.Verified) {
		return
	}
	if !c.WrittenSincePromotion {
		c.ChangeBegan = e.At
	}
	if s.UndoRun != e.Run || s.Undo == nil {
		s.Undo = map[string]*Target{}
		s.UndoRun = e.Run
	}
	if _, recorded := s.Undo[e.Cluster]; !recorded {
		s.Undo[e.Cluster] = cmp.Or(c.Promoted, c.Verified)
	}
}

// keepUndoForRetry passes the rollback targets of an unsuccessful run on to a new run that retries the
// same releases. A rollback then undoes both runs as one change.
func (s *State) keepUndoForRetry(e Event) {
	previous := s.Run
	if previous == nil || previous.Number != s.UndoRun || previous.Outcome == Succeeded || e.Plan.Rollback {
		return
	}
	for target := range e.Plan.targets() {
		tried := previous.Target(target.Cluster)
		if tried != nil && !tried.Equal(target) {
			return
		}
	}
	s.UndoRun = e.Run
}

// dropStaleUndo clears the rollback targets if the run that just ended failed before it wrote its change.
// They belong to an earlier run, which a rollback would otherwise undo in place of the failed one.
func (s *State) dropStaleUndo() {
	r := s.Run
	if r.Outcome != Failed || r.Plan.Rollback || r.Number == s.UndoRun {
		return
	}
	for target := range r.Plan.targets() {
		c := s.Clusters[target.Cluster]
		wasWritten := c != nil && target.Equal(c.Target)
		if r.Steps[target.Cluster].State.IsFailure() && !wasWritten {
			s.Undo = nil
		}
	}
}

// RollbackIsDue reports whether an automatic rollback is due: the latest run failed, its plan asks for a
// rollback on failure, and a cluster that it changed has an earlier release to return to.
func (s *State) RollbackIsDue() bool {
	r := s.Run
	if r == nil || r.Outcome != Failed || !r.Plan.RollBackOnFailure || r.Number != s.UndoRun {
		return false
	}
	for _, before := range s.Undo {
		if before != nil {
			return true
		}
	}
	return false
}
