package rulebook

import "cmp"

// noteUndo remembers what a cluster had before a change. One that was healthy, but whose wave did not pass,
// is nothing to go back to.
func (s *State) noteUndo(e Event, c *Cluster) {
	if s.Run.Plan.Rollback || c.Target.Equal(c.Verified) {
		return
	}
	if !c.Unproven {
		c.ChangeBegan = e.At
	}
	if s.UndoRun != e.Run || s.Undo == nil {
		s.Undo, s.UndoRun = map[string]*Target{}, e.Run
	}
	if _, noted := s.Undo[e.Cluster]; !noted {
		s.Undo[e.Cluster] = cmp.Or(c.Promoted, c.Verified)
	}
}

// keepUndo takes a run that tries the unsuccessful one before it again for the same change.
func (s *State) keepUndo(e Event) {
	if r := s.Run; r == nil || r.Number != s.UndoRun || r.Outcome == Succeeded || e.Plan.Rollback {
		return
	}
	for target := range e.Plan.targets() {
		if tried := s.Run.Target(target.Cluster); tried != nil && !tried.Equal(target) {
			return
		}
	}
	s.UndoRun = e.Run
}

// dropUndo keeps a change that failed before any write from being mistaken for the release before it.
func (s *State) dropUndo() {
	if r := s.Run; r.Outcome != Failed || r.Plan.Rollback || r.Number == s.UndoRun {
		return
	}
	for target := range s.Run.Plan.targets() {
		if c := s.Clusters[target.Cluster]; s.Run.Steps[target.Cluster].State.IsFailure() && (c == nil || !target.Equal(c.Target)) {
			s.Undo = nil
		}
	}
}

// OwesRollback reports whether the latest run has failed, and is yet to be undone as its plan asks.
func (s *State) OwesRollback() bool {
	if r := s.Run; r == nil || r.Outcome != Failed || !r.Plan.RollBackOnFailure || r.Number != s.UndoRun {
		return false
	}
	for _, before := range s.Undo {
		if before != nil {
			return true
		}
	}
	return false
}
