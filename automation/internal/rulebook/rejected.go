package rulebook

import (
	"maps"
	"slices"
)

// setCandidates records which revisions a new run introduces. A rejected revision that the run ships
// again is no longer rejected, and becomes a candidate.
func (s *State) setCandidates(p *Plan) {
	planned := p.revisionHashes()
	wasRejected := s.Rejected
	s.Rejected = slices.DeleteFunc(slices.Clone(wasRejected), func(hash string) bool { return planned[hash] })

	s.Candidates = map[string]bool{}
	noWaveHasPassed := len(s.Passed) == 0
	for target := range p.targets() {
		c := s.Clusters[target.Cluster]
		for sync, revision := range target.Revisions {
			// A new cluster does not count: its failure must not reject a revision that the others already run.
			replacesVerified := c != nil && c.Verified != nil && c.Verified.Revisions[sync].Hash != revision.Hash
			if replacesVerified || noWaveHasPassed || slices.Contains(wasRejected, revision.Hash) {
				s.Candidates[revision.Hash] = true
			}
		}
	}
}

// rejectCandidates rejects the revisions of a run that failed, was aborted or is being rolled back.
func (s *State) rejectCandidates() {
	for _, hash := range slices.Sorted(maps.Keys(s.Candidates)) {
		if !slices.Contains(s.Rejected, hash) {
			s.Rejected = append(s.Rejected, hash)
		}
	}
	s.Rejected = trimHistory(s.Rejected)
}

// clearRejected undoes rejectCandidates. A failed run can still succeed, after its failed clusters are skipped.
func (s *State) clearRejected() {
	s.Rejected = slices.DeleteFunc(s.Rejected, func(hash string) bool { return s.Candidates[hash] })
}

// RejectedIn returns the hash of a rejected revision that the plan would ship, or "" if there is none.
func (s *State) RejectedIn(p *Plan) string {
	planned := p.revisionHashes()
	for _, hash := range s.Rejected {
		if planned[hash] {
			return hash
		}
	}
	return ""
}

// RollbackKey returns a revision's entry in State.RolledBack. It includes the sync's name, because syncs
// that share a repository also share its commits.
func RollbackKey(sync, hash string) string { return sync + " " + hash }

// RolledBackRevisions returns a copy of RolledBack. A snapshot in the first format lacks that list, so
// if its latest run is a rollback, the revisions that the run replaced are derived from Candidates.
func (s *State) RolledBackRevisions() []string {
	keys := slices.Clone(s.RolledBack)
	if s.Run == nil || !s.Run.Plan.Rollback {
		return keys
	}
	for target := range s.Run.Plan.targets() {
		if !target.IsFirstFormat() {
			continue
		}
		for sync := range target.Revisions {
			for hash := range s.Candidates {
				keys = append(keys, RollbackKey(sync, hash))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// updateRolledBack adds the revisions that a rollback replaces, and removes those that a run ships again.
func (s *State) updateRolledBack(p *Plan) {
	for target := range p.targets() {
		held := s.Known(target.Cluster).LastWritten()
		for _, sync := range slices.Sorted(maps.Keys(held.Revisions)) {
			replaced := held.Revisions[sync].Hash
			shipped := target.Revisions[sync].Hash
			if replaced == shipped {
				continue
			}
			s.RolledBack = slices.DeleteFunc(s.RolledBack, func(key string) bool { return key == RollbackKey(sync, shipped) })
			if p.Rollback && shipped != "" && !slices.Contains(s.RolledBack, RollbackKey(sync, replaced)) {
				s.RolledBack = append(s.RolledBack, RollbackKey(sync, replaced))
			}
		}
	}
	s.RolledBack = trimHistory(s.RolledBack)
}

// trimHistory returns the last historyLimit entries.
func trimHistory(entries []string) []string { return entries[max(0, len(entries)-historyLimit):] }
