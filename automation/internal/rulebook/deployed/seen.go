package deployed

import (
	"maps"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// BeginWrite records that a write of some revisions begins. Until a step has looked, nobody knows whether the cluster has them.
func (e *Entry) BeginWrite(at time.Time, revisions map[string]desired.Revision) {
	seen := e.LastSeen()
	for sync, revision := range revisions {
		if seen[sync] != revision.Hash {
			seen[sync] = ""
		}
	}
	e.Seen = seen
	e.Touched = at
}

// Observe records the revisions that a step has seen, by sync.
func (e *Entry) Observe(at time.Time, revisions map[string]string) {
	seen := e.LastSeen()
	maps.Copy(seen, revisions)
	e.Seen = seen
	e.Touched = at
}

// LastSeen returns the revision that each sync was last seen at. It is "" for one that may have changed since. The entry
// may be nil.
func (e *Entry) LastSeen() map[string]string {
	if e != nil && e.Seen != nil {
		return maps.Clone(e.Seen)
	}
	// An older snapshot has only the releases.
	seen, view := map[string]string{}, e.View(nil)
	for sync, verified := range view.Verified.ReleaseOrZero().Revisions {
		if verified.Hash == view.LastWritten().Revisions[sync].Hash {
			seen[sync] = verified.Hash
		}
	}
	return seen
}
