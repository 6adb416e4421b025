package rollout

import (
	"context"
	"slices"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/internal/position"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

type (
	// Positions is the result of Syncs. docs/status.md describes the fields of these types.
	Positions = position.Report
	// Position is where one sync is in one wave.
	Position = position.Position
	// Version is a version of Flux or of a chart in one wave.
	Version = position.Version
	// Approval is the result of Commits.
	Approval = position.Approval
	// Shipment is what an approval would change in one sync or pin.
	Shipment = position.Shipment
	// CommitList is the newest of some commits, and their number.
	CommitList = position.List
	// SyncCommit is a commit of one sync.
	SyncCommit = overview.SyncCommit
	// Commit is a commit with its subject, author and time.
	Commit = position.Commit
)

// Syncs reports the revision of each sync in each wave, how far it is behind, and the versions of Flux and of charts.
// It contacts no cluster, and reads the sources for at most 20 seconds. One that cannot be read only gets a note.
func (d *Driver) Syncs(ctx context.Context) (*Positions, error) {
	d, known, err := d.withKnownClusters(ctx)
	if err != nil {
		return nil, err
	}
	reader := position.Reader{Env: d.options.Env, Sources: d.newSources()}
	return reader.Positions(ctx, position.WavesOf(d.fleet, known, d.planner.Releases)), ctx.Err()
}

// Commits reports the commits that a wave of an open run would ship and take back. The run's ID may be empty,
// as for Approve. It reads the sources as Syncs does.
func (d *Driver) Commits(ctx context.Context, run, wave string) (*Approval, error) {
	d, err := d.withRecordedLists(ctx, run)
	if err != nil {
		return nil, err
	}
	var approval *Approval
	var moves []position.Move
	err = d.shared.record.Read(ctx, func(s *rulebook.State) {
		meant := slices.DeleteFunc(s.Open(), func(open *rulebook.Run) bool { return run != "" && run != strconv.Itoa(open.Number) })
		if len(meant) != 1 {
			return
		}
		open := meant[0]
		for _, planned := range open.Plan.Waves {
			if planned.Name != wave {
				continue
			}
			approval = &Approval{Run: strconv.Itoa(open.Number), Wave: wave}
			for _, target := range planned.Targets {
				if known := s.Known(target.Cluster, open.Plan.Scope); !known.Suspended && open.Steps[target.Cluster].State != rulebook.Skipped {
					moves = append(moves, position.MoveOf(known, target, d.planner.Releases))
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if approval == nil {
		return nil, problem.Errorf("there is no such open run with a wave %q; see `fluxfleet status`", wave)
	}
	reader := position.Reader{Env: d.options.Env, Sources: d.newSources()}
	approval.Shipments = reader.Shipments(ctx, moves)
	return approval, ctx.Err()
}
