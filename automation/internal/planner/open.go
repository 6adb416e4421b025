package planner

import (
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// OpenRun is a run that had not ended when the record was read.
type OpenRun struct {
	*rulebook.Run
	// Next is its next action, and Standing says in words where it stands.
	Next     rulebook.Action
	Standing string
}

// OpenRuns returns the open runs that overlap a scope, oldest first.
func OpenRuns(s *rulebook.State, scope desired.Scope) []OpenRun {
	var open []OpenRun
	now := time.Now()
	for _, r := range s.Open() {
		if r.Overlaps(scope) {
			open = append(open, OpenRun{Run: r.Clone(), Next: s.Next(r, now), Standing: s.Describe(r, now)})
		}
	}
	return open
}

// Repeats returns the open run that a planned one would only repeat, or nil if it has something new. If it would repeat
// several, that is the oldest.
func (r *Run) Repeats() *OpenRun {
	if len(r.Open) == 0 {
		return nil
	}
	isRepeated := map[int]bool{}
	for target := range r.Plan.Targets() {
		if r.dropsPendingSync(target) {
			return nil
		}
		known := r.Known[target.Cluster]
		changed := known.ChangedPieces(target)
		for _, piece := range slices.Concat(target.Pieces(), known.LastWritten().Pieces()) {
			holder := r.openRunWith(target.Cluster, piece)
			switch {
			case holder == nil && slices.Contains(changed, piece):
				return nil
			case holder == nil:
			case slices.Contains(holder.differingPieces(target), piece):
				return nil
			case slices.Contains(changed, piece) || r.Plan.Scope == nil || holder.Plan.Scope != nil:
				isRepeated[holder.Number] = true
			}
		}
	}
	for _, open := range r.Open {
		// A request with other options, such as a hotfix, may take the same releases another way.
		isAskedFor := r.isAsDescribed || open.Plan.Request == r.Plan.Request
		if isRepeated[open.Number] && isAskedFor {
			return &open
		}
	}
	return nil
}

// dropsPendingSync reports whether a target lacks a sync of the run's scope that an open run has yet to add to its cluster.
func (r *Run) dropsPendingSync(target *rulebook.Target) bool {
	plannedOrWritten := slices.Concat(target.Pieces(), r.Known[target.Cluster].LastWritten().Pieces())
	for _, open := range r.Open {
		for sync := range open.pendingRelease(target.Cluster).Syncs {
			if r.Plan.Scope.Has(sync) && !slices.Contains(plannedOrWritten, sync) {
				return true
			}
		}
	}
	return false
}

// openRunWith returns the newest open run that has a piece of a cluster's release, or nil.
func (r *Run) openRunWith(clusterName, piece string) *OpenRun {
	for _, open := range slices.Backward(r.Open) {
		if open.Steps[clusterName] != nil && open.Plan.Scope.Has(piece) {
			return &open
		}
	}
	return nil
}

// pendingRelease returns the release that a rollout has yet to write to a cluster, or the zero Release.
func (o *OpenRun) pendingRelease(clusterName string) desired.Release {
	if !o.HasAhead(clusterName) || o.Plan.Rollback || o.Steps[clusterName].State == rulebook.Skipped {
		return desired.Release{}
	}
	return o.Planned(clusterName).Release
}

// differingPieces returns the pieces of the open run's scope in which a target differs from that run's, as far as its plan can tell.
func (o *OpenRun) differingPieces(target *rulebook.Target) []string {
	common := target.Scope.Within(o.Plan.Scope)
	planned, wanted := o.Target(target.Cluster).Only(common).Release, target.Only(common).Release
	differences := slices.DeleteFunc(wanted.Changes(planned), func(d desired.Difference) bool {
		isUnkeyed := d.Part == desired.SecretPart && planned.Secrets[d.Name] == rulebook.UnkeyedFingerprint
		return isUnkeyed || d.Part == desired.PinPart && planned.IsFirstFormat()
	})
	return slices.DeleteFunc(wanted.PiecesOf(differences, planned), func(piece string) bool { return !common.Has(piece) })
}
