package planner

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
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

// Unfinished returns an open run for a preview. Releases in the record's first format get their digests.
func (p *Planner) Unfinished(ctx context.Context, open *rulebook.Run) (*Run, error) {
	key, err := p.Backend.FingerprintKey(ctx)
	if err != nil {
		return nil, err
	}
	run, err := p.NewRun(ctx, open.Plan.Scope)
	if err != nil {
		return nil, err
	}
	for name, step := range open.Steps {
		if step.State == rulebook.Pending && step.Message != "" {
			run.Unplanned[name] = step.Message
		}
		switch {
		case step.State == rulebook.Skipped:
			run.Done[name] = "it was skipped"
		case step.State == rulebook.Suspended:
			run.Done[name] = "it was suspended when its turn came"
		case step.State.IsFailure():
			run.Done[name] = "its step has failed"
		}
	}
	run.Plan = open.Plan
	run.Plan.Waves = slices.Clone(run.Plan.Waves) // the originals belong to the record
	for w := range run.Plan.Waves {
		wave := &run.Plan.Waves[w]
		wave.Targets = slices.Clone(wave.Targets)
		for n, planned := range wave.Targets {
			wave.Targets[n], err = p.migratePlanned(ctx, run, planned, key)
			if err != nil {
				return nil, err
			}
		}
	}
	return run, nil
}

// migratePlanned migrates one target of an unfinished run, and what is known of its cluster.
func (p *Planner) migratePlanned(ctx context.Context, run *Run, planned rulebook.Target, key []byte) (rulebook.Target, error) {
	stored := run.Known[planned.Cluster]
	sources := releases.SourcesFor(p.Fleet.Clusters[planned.Cluster], run.Sources)
	known, err := p.Releases.Migrate(ctx, stored, sources, key)
	if err != nil {
		return planned, err
	}
	run.Known[planned.Cluster] = known
	if !planned.IsFirstFormat() {
		return planned, nil
	}

	target, err := p.Releases.MigrateTarget(ctx, &planned, stored, sources, key)
	if err != nil {
		return planned, err
	}
	if len(target.Secrets) > 0 {
		target.Unpredicted = append(target.Unpredicted, desired.SecretPart)
	}
	if p.Releases.HasExtra() {
		target.Unpredicted = append(target.Unpredicted, desired.ExtraPart)
	}
	return *target, nil
}
