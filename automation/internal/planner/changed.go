package planner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// digests returns a digest of each piece of the plan's releases, over all its clusters.
func (r *Run) digests() map[string]string {
	lines := map[string][]string{}
	for target := range r.Plan.Targets() {
		for _, piece := range target.Pieces() {
			lines[piece] = append(lines[piece], target.Cluster+" "+target.PieceDigest(piece))
		}
	}
	digests := map[string]string{}
	for piece, all := range lines {
		slices.Sort(all)
		digests[piece] = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, all)))
	}
	return digests
}

// NewPieces returns the pieces of the plan that no earlier run has tried as they are now, sorted.
func (r *Run) NewPieces() []string {
	seen := maps.Clone(r.seen)
	maps.DeleteFunc(seen, func(piece, _ string) bool { return !r.Plan.Scope.Has(piece) })
	var pieces []string
	for _, difference := range desired.Differences(desired.SettingsPart, r.digests(), seen) {
		pieces = append(pieces, difference.Name)
	}
	return pieces
}

// ChangesShared reports whether the plan has a change that only a run without a scope can ship: to what the syncs share,
// or the removal of a sync from the fleet. Taking back such a change of an open run counts too, or a sync that it would add.
func (r *Run) ChangesShared() bool {
	planned := r.digests()
	for target := range r.Plan.Targets() {
		known := r.Known[target.Cluster]
		pieces := target.ChangedPieces(known.Target)
		if known.Promoted != nil {
			pieces = append(pieces, target.ChangedPieces(known.Promoted)...)
		}
		for _, open := range r.Open {
			if open.HasAhead(target.Cluster) {
				pieces = append(pieces, open.differingPieces(target)...)
			}
		}
		isShared := func(piece string) bool { return piece == desired.Shared || planned[piece] == "" }
		if !known.Suspended && (slices.ContainsFunc(pieces, isShared) || r.dropsPendingSync(target)) {
			return true
		}
	}
	return false
}
