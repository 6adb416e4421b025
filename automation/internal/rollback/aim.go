package rollback

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/clusterlines"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Aim is what a rollback undoes.
type Aim struct {
	// Scope is the rollback's.
	Scope desired.Scope
	// Conflicts are the open runs that it must abort: the rollouts that it undoes or that started after those, and any run
	// that would write to its clusters.
	Conflicts []planner.OpenRun
	// Undone holds the changes that it undoes on some cluster.
	Undone map[Change]bool
	// Selected are the clusters that the request selects, and that are not suspended.
	Selected []string

	clusters map[string]changes
	// since is the oldest run that may have a part in those changes, and after is the failed run, for an automatic rollback.
	since, after int
	// nextNumber is that of the next run when the record was read.
	nextNumber int
	notes      clusterlines.Set
}

// Change is a run's change to a sync, or to what the syncs share.
type Change struct {
	Piece string
	Run   int
}

// changes are what a rollback undoes on one cluster.
type changes struct {
	pieces map[string]deployed.Undo
	// entry has the latest changes to all pieces, so that those of later runs can be kept.
	entry *deployed.Entry
	// isRelease says that the pieces are those of a past run's release. A cluster that runs that already is left out.
	isRelease bool
}

// Choose returns what a request undoes. If failed is not 0, it is the run whose changes those are.
func Choose(ctx context.Context, p *planner.Planner, request Request, failed int) (*Aim, error) {
	var recorded []string
	err := p.Record.Read(ctx, func(s *rulebook.State) {
		for _, entry := range s.Clusters {
			recorded = slices.AppendSeq(append(recorded, entry.LastWritten().Pieces()...), maps.Keys(entry.Undo))
		}
	})
	if err != nil {
		return nil, err
	}
	selected, err := request.selectClusters(p.Fleet, recorded)
	if err != nil {
		return nil, err
	}
	aim := &Aim{Scope: desired.NewScope(request.Syncs...), after: failed, clusters: map[string]changes{}, notes: clusterlines.Set{}}
	if request.To != "" {
		if err := aim.addVerified(ctx, p.Record, request.To, selected); err != nil {
			return nil, err
		}
	}

	var refusal error
	err = p.Record.Read(ctx, func(s *rulebook.State) {
		entries := map[string]*deployed.Entry{}
		for _, name := range selected {
			if entry := s.Clusters[name]; entry != nil {
				entries[name] = &deployed.Entry{Undo: maps.Clone(entry.Undo), Seen: entry.LastSeen()}
			}
		}
		switch {
		case request.To != "":
		case aim.Scope != nil:
			refusal = aim.addLatestOfSyncs(entries, s.Unwritten)
		default:
			refusal = aim.addLatest(entries, s.Unwritten)
			aim.Scope = aim.narrowestScope(p.Fleet, s)
		}
		aim.nextNumber = s.NextNumber()
		aim.findConflicts(s)
		aim.describeReach(s, selected)
	})
	return aim, cmp.Or(err, refusal)
}

// describeReach sets Selected and Undone.
func (a *Aim) describeReach(s *rulebook.State, selected []string) {
	a.Undone = map[Change]bool{}
	for _, name := range selected {
		entry, undone := s.Clusters[name], a.clusters[name]
		if entry == nil || !entry.Suspended {
			a.Selected = append(a.Selected, name)
		}
		pieces := undone.pieces
		if undone.isRelease && entry != nil { // it undoes whatever has changed since that release
			pieces = maps.Clone(entry.Undo)
			maps.DeleteFunc(pieces, func(piece string, change deployed.Undo) bool { return !a.Scope.Has(piece) || change.Run < a.since })
		}
		for piece, change := range pieces {
			a.Undone[Change{Piece: piece, Run: change.Run}] = true
		}
	}
}

// latestOf returns the latest of some changes, or a zero one.
func latestOf(all iter.Seq[deployed.Undo]) (latest deployed.Undo) {
	for change := range all {
		if change.IsLaterThan(latest) {
			latest = change
		}
	}
	return latest
}

// addLatest aims at the failed run, or else at the one that last changed any of some clusters.
func (a *Aim) addLatest(entries map[string]*deployed.Entry, unwritten map[string]deployed.Undo) error {
	run := a.after
	if run == 0 {
		var all []deployed.Undo
		for _, entry := range entries {
			all = slices.AppendSeq(all, maps.Values(entry.Undo))
		}
		latest := latestOf(slices.Values(all))
		if failed := latestOf(maps.Values(unwritten)); failed.IsLaterThan(latest) {
			return errUnwritten(failed.Run)
		}
		run = latest.Run
	}
	for name, entry := range entries {
		for _, piece := range entry.ChangedBy(run) {
			a.add(name, entry, piece, entry.Undo[piece])
		}
	}
	return a.checkNotEmpty(run)
}

// addLatestOfSyncs aims, for each sync of the scope, at the run that last changed it on any of some clusters.
func (a *Aim) addLatestOfSyncs(entries map[string]*deployed.Entry, unwritten map[string]deployed.Undo) error {
	newest := 0
	for _, sync := range a.Scope {
		var all []deployed.Undo
		for _, entry := range entries {
			all = append(all, entry.LatestChange(sync))
		}
		latest := latestOf(slices.Values(all))
		if failed := unwritten[sync]; failed.IsLaterThan(latest) {
			return errUnwritten(failed.Run)
		}
		for name, entry := range entries {
			if change := entry.LatestChange(sync); change.Run == latest.Run && change.Run != 0 && !change.IsUndone {
				a.add(name, entry, sync, change)
			}
		}
		newest = max(newest, latest.Run)
	}
	return a.checkNotEmpty(newest)
}

const goFurther = "to go further back, find a run with `fluxfleet history`, and give it with --to"

func errUnwritten(run int) error {
	return fmt.Errorf("%w: run %d failed before it changed anything; %s", ErrNothingToRollBack, run, goFurther)
}

func (a *Aim) checkNotEmpty(latest int) error {
	switch {
	case len(a.clusters) > 0:
		return nil
	case latest == 0:
		return ErrNothingToRollBack
	default:
		return fmt.Errorf("%w: the change of run %d has been undone; %s", ErrNothingToRollBack, latest, goFurther)
	}
}

func (a *Aim) add(clusterName string, entry *deployed.Entry, piece string, change deployed.Undo) {
	if _, isListed := a.clusters[clusterName]; !isListed {
		a.clusters[clusterName] = changes{pieces: map[string]deployed.Undo{}, entry: entry}
	}
	a.clusters[clusterName].pieces[piece] = change
	a.since = min(cmp.Or(a.since, change.Run), change.Run)
}

// narrowestScope returns the syncs whose changes are undone, so that the other teams' runs can go on. It is nil if that would
// be all of the fleet's, or if what they share has changed. It is also nil after a failure of the whole cluster, whose other
// syncs need their health checked again, unless that would abort another team's run.
func (a *Aim) narrowestScope(f *fleet.Fleet, s *rulebook.State) desired.Scope {
	var pieces []string
	hasFailedAsWhole := false
	for name, undone := range a.clusters {
		pieces = slices.AppendSeq(pieces, maps.Keys(undone.pieces))
		entry := s.Clusters[name]
		hasFailedAsWhole = hasFailedAsWhole || len(entry.Syncs) == 0 && entry.HealthySince.IsZero()
	}
	scope := desired.NewScope(pieces...)
	othersAreOpen := slices.ContainsFunc(s.Open(), func(open *rulebook.Run) bool { return !open.Overlaps(scope) })
	if slices.Contains(scope, desired.Shared) || scope.Covers(planner.SyncsOf(f)) || hasFailedAsWhole && !othersAreOpen {
		return nil
	}
	return scope
}

func (a *Aim) findConflicts(s *rulebook.State) {
	names := slices.Collect(maps.Keys(a.clusters))
	for _, open := range planner.OpenRuns(s, a.Scope) {
		if open.Number >= a.since && !open.Plan.Rollback || slices.ContainsFunc(names, open.HasAhead) {
			a.Conflicts = append(a.Conflicts, open)
		}
	}
}
