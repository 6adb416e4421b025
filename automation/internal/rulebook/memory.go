package rulebook

import (
	"maps"
	"slices"
)

// remembered bounds how many keys and rejected revisions the state holds.
const remembered = 200

// Keyed is a run that was started with an idempotency key.
type Keyed struct {
	Run     int    `json:"run"`
	Request string `json:"request,omitempty"`
}

// remember notes what tells a repeated request from a new one.
func (s *State) remember(e Event) {
	maps.DeleteFunc(s.Keys, func(_ string, k Keyed) bool { return k.Run <= e.Run-remembered })
	if e.Plan.Key != "" {
		if s.Keys == nil {
			s.Keys = map[string]Keyed{}
		}
		s.Keys[e.Plan.Key] = Keyed{e.Run, e.Plan.Request}
	}
	s.noteRolledBack(e.Plan)
	if e.Plan.Rollback {
		s.reject()
		return
	}
	if e.Plan.Request == "" {
		s.Seen = e.Plan.Digest
	}
	revisions := e.Plan.revisions()
	rejected := s.Rejected
	s.Rejected, s.OnTrial = slices.DeleteFunc(slices.Clone(rejected), func(hash string) bool { return revisions[hash] }), map[string]bool{}
	for target := range e.Plan.targets() {
		for sync, revision := range target.Revisions {
			// A new cluster that fails says nothing against what the others run.
			c := s.Clusters[target.Cluster]
			isNews := c != nil && c.Verified != nil && c.Verified.Revisions[sync].Hash != revision.Hash
			if isNews || len(s.Passed) == 0 || slices.Contains(rejected, revision.Hash) {
				s.OnTrial[revision.Hash] = true
			}
		}
	}
}

// RollbackKey is a revision's entry in State.RolledBack. Syncs may share a repository, and so its commits.
func RollbackKey(sync, hash string) string { return sync + " " + hash }

// RolledBackRevisions returns a copy of RolledBack. A snapshot in the first format lacks that list, but
// still tells what its latest run has rolled back.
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
			for hash := range s.OnTrial {
				keys = append(keys, RollbackKey(sync, hash))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// noteRolledBack adds the revisions that a rollback replaces, and drops those that a run ships anew.
func (s *State) noteRolledBack(p *Plan) {
	for target := range p.targets() {
		held := s.Known(target.Cluster).Held()
		for _, sync := range slices.Sorted(maps.Keys(held.Revisions)) {
			replaced, shipped := held.Revisions[sync].Hash, target.Revisions[sync].Hash
			if replaced == shipped {
				continue
			}
			s.RolledBack = slices.DeleteFunc(s.RolledBack, func(key string) bool { return key == RollbackKey(sync, shipped) })
			if p.Rollback && shipped != "" && !slices.Contains(s.RolledBack, RollbackKey(sync, replaced)) {
				s.RolledBack = append(s.RolledBack, RollbackKey(sync, replaced))
			}
		}
	}
	s.RolledBack = s.RolledBack[max(0, len(s.RolledBack)-remembered):]
}

// reject holds the latest change against the revisions that it brought.
func (s *State) reject() {
	for _, hash := range slices.Sorted(maps.Keys(s.OnTrial)) {
		if !slices.Contains(s.Rejected, hash) {
			s.Rejected = append(s.Rejected, hash)
		}
	}
	s.Rejected = s.Rejected[max(0, len(s.Rejected)-remembered):]
}

// RejectedIn returns a revision of a plan that has failed, or was aborted or rolled back, or nothing.
func (s *State) RejectedIn(p *Plan) string {
	revisions := p.revisions()
	for _, hash := range s.Rejected {
		if revisions[hash] {
			return hash
		}
	}
	return ""
}

func (p *Plan) revisions() map[string]bool {
	hashes := map[string]bool{}
	for target := range p.targets() {
		for _, revision := range target.Revisions {
			hashes[revision.Hash] = true
		}
	}
	return hashes
}

// acquit undoes reject, for a run that succeeded after a skip had reopened it.
func (s *State) acquit() {
	s.Rejected = slices.DeleteFunc(s.Rejected, func(hash string) bool { return s.OnTrial[hash] })
}
