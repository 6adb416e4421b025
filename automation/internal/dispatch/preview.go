package dispatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/position"
	"github.com/fluxfleet/fluxfleet/automation/internal/preview"
	"github.com/fluxfleet/fluxfleet/automation/internal/rollback"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Preview is what a request would do.
type Preview struct {
	// Run is the open run whose plan it is, or 0 for a new run.
	Run int
	// Digest is what a request's Expect is compared with.
	Digest string
	// Blocked names the open run that keeps the request from starting this one now.
	Blocked   string
	Waves     []preview.Wave
	Shipments []position.Shipment
	// Notes concern the run as a whole: what it would wait for, and what it would do to other runs.
	Notes []string
}

// previewOptions adjust the preview of a run.
type previewOptions struct {
	digest, blocked, wave      string
	ignoreWindows, listCommits bool
}

// PreviewRollout returns the preview of the run that Start would return. Like the other previews, it returns it together
// with an error that matches preview.ErrChecks if a pre-check fails.
func (d *Dispatcher) PreviewRollout(ctx context.Context, request planner.Request) (*Preview, error) {
	if err := request.ValidateOverride(); err != nil {
		return nil, err
	}
	w := d.NewWorkspace()
	defer w.Close()
	w.Checkouts.PullRequestCommits = slices.Collect(maps.Values(request.Revisions))
	open, run, err := d.openOrPlanned(ctx, request, w)
	if err != nil {
		return nil, err
	}
	options := previewOptions{wave: request.Wave, ignoreWindows: request.IgnoreWindows, listCommits: request.ListCommits}
	switch {
	case open == nil:
	case open.Plan.Rollback && request.String() != "": // whoever asks about a change wants its plan, even if a rollback must finish first
		run, err = d.Planner.Rollout(ctx, request, w)
		if err != nil {
			return nil, err
		}
		options.blocked = "the rollback must end first, and " + open.Standing
	case isWider(open, request):
		run.Plan.Notes = append(run.Plan.Notes, open.Standing+", and has this change already; a rollout starts no other while it does")
		options.blocked = open.Standing + ", and has this change already"
		options.digest = digestOfRollout(run, request)
		return d.preview(ctx, run, options, w)
	default:
		return d.previewOpen(ctx, open.Run, options, w)
	}
	options.digest = digestOfRollout(run, request)
	if err := d.checkGates(ctx, run); err != nil {
		if !request.SkipChecks {
			return nil, err
		}
		run.Plan.Notes = append(run.Plan.Notes, preview.Unchecked+err.Error())
	}
	for _, older := range run.Open {
		if _, isEnded := run.Ends[older.Number]; !isEnded && !older.Plan.Rollback {
			run.Plan.Notes = append(run.Plan.Notes, older.Standing+"; this run supersedes it if it finds it still waiting")
		}
	}
	return d.preview(ctx, run, options, w)
}

// PreviewRollback returns the preview of the run that StartRollback would return.
func (d *Dispatcher) PreviewRollback(ctx context.Context, request rollback.Request) (*Preview, error) {
	open, aim, err := d.openOrAim(ctx, request, 0)
	if err != nil {
		return nil, err
	}
	w := d.NewWorkspace()
	defer w.Close()
	if open != nil {
		return d.previewOpen(ctx, open.Run, previewOptions{listCommits: request.ListCommits}, w)
	}
	run, err := rollback.Plan(ctx, d.Planner, aim, request, w)
	if err != nil {
		return nil, err
	}
	return d.preview(ctx, run, previewOptions{digest: digestOfRollback(aim, request, nil), listCommits: request.ListCommits}, w)
}

func (d *Dispatcher) previewOpen(ctx context.Context, open *rulebook.Run, options previewOptions, w *workspace.Workspace) (*Preview, error) {
	run, err := d.Planner.Unfinished(ctx, open)
	if err != nil {
		return nil, err
	}
	run.Plan.Notes = nil // the preview makes those about its clusters again
	if options.wave != "" {
		run.Plan.Waves = slices.DeleteFunc(run.Plan.Waves, func(wave rulebook.Wave) bool { return wave.Name != options.wave })
		if len(run.Plan.Waves) == 0 {
			return nil, problem.Errorf("run %d has no wave %.100q; see `fluxfleet status`", open.Number, options.wave)
		}
	}
	options.digest = digestOfOpen(open.Number)
	options.ignoreWindows = options.ignoreWindows || open.IgnoresWindows
	result, err := d.preview(ctx, run, options, w)
	if result != nil {
		result.Run = open.Number
	}
	return result, err
}

func (d *Dispatcher) preview(ctx context.Context, run *planner.Run, options previewOptions, w *workspace.Workspace) (*Preview, error) {
	result := &Preview{Digest: options.digest, Blocked: options.blocked, Notes: run.Plan.Notes}
	err := d.Planner.Record.Read(ctx, func(s *rulebook.State) {
		for _, wave := range run.Plan.Waves {
			closure := s.ClosureOf(&wave, options.ignoreWindows, time.Now())
			for _, target := range wave.Targets {
				if hold := closure.Hold(&target); hold != nil && !wave.Settled && !run.Plan.Rollback {
					result.Notes = append(result.Notes, hold.Cause)
					break
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	result.Waves, err = d.Previewer.Plan(ctx, run, w)
	if err != nil && !errors.Is(err, preview.ErrChecks) {
		return nil, err
	}
	if options.listCommits {
		result.Shipments = d.shipments(ctx, run)
	}
	return result, err
}

// shipments returns the moves of the revisions on the clusters that a run would write to.
func (d *Dispatcher) shipments(ctx context.Context, run *planner.Run) []position.Shipment {
	var moves []position.Move
	for target := range run.Plan.Targets() {
		known := run.Known[target.Cluster]
		if known.Suspended || run.Done[target.Cluster] != "" {
			continue
		}
		move := position.MoveOf(known, *target, d.Planner.Releases)
		move.Planned.Load = func(ctx context.Context) (stacks.Cluster, pin.Tree, error) { // the record may not have it yet
			description, err := run.Description(ctx, d.Planner.Releases, target)
			return description, pin.Tree{}, err
		}
		moves = append(moves, move)
	}
	return position.Reader{Env: d.Planner.Env, Sources: run.Sources}.Shipments(ctx, moves)
}
