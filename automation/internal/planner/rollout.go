package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/pinning"
	"github.com/fluxfleet/fluxfleet/automation/internal/promotion"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Rollout plans a new run. It reads everything that the run depends on, and so reports every problem in the input
// before anything is changed.
func (p *Planner) Rollout(ctx context.Context, request Request, w *workspace.Workspace) (*Run, error) {
	selected, err := request.selectClusters(p.Fleet)
	if err != nil {
		fleetErr := p.Fleet.Validate()
		if request.Scope() == nil { // whoever rolls out some syncs need not have the others' secrets
			fleetErr = p.Fleet.Check(ctx)
		}
		if fleetErr != nil { // that may be why the request does not fit
			return nil, fleetErr
		}
		return nil, err
	}
	run, err := p.NewRun(ctx, request.Scope())
	if err == nil && p.isFirstInstall(run, selected) {
		run, err = p.NewRun(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	promoter := promotion.New(p.revisionRules(run, request, selected), p.Fleet, w)
	rules, err := p.pinRules(ctx, run, request, promoter)
	if err != nil {
		return nil, err
	}
	d := &draft{
		planner: p, request: request, promoter: promoter, pinner: pinning.New(rules, w, p.Releases),
		run: run, targets: map[string]*rulebook.Target{}, namesByAddress: map[string]string{},
	}

	backendProblems := d.openBackend(ctx)
	problems := p.Fleet.Each(p.Fleet.Names(), func(name string, c stacks.Cluster) error {
		switch {
		case !promoter.IsSelected(name):
			return d.checkUnselected(ctx, name, c)
		case run.Plan.Scope != nil:
			return d.addSyncs(ctx, name, c)
		default:
			return d.addCluster(ctx, name, c)
		}
	}, backendProblems, p.Fleet.CheckOverrides(run.hasReached))
	if err := cmp.Or(ctx.Err(), problems, d.outage, d.checkLeftOut()); err != nil {
		return nil, err
	}
	if err := run.PinNested(ctx, d.pinner, d.jobs); err != nil {
		return nil, err
	}
	d.finish()
	return run, nil
}

// openBackend reads the fingerprint key, and returns the problems in the backend's settings.
func (d *draft) openBackend(ctx context.Context) error {
	backend, run := d.planner.Backend, d.run
	if err := backend.Check(len(run.Known) > 0); err != nil {
		return err
	}
	d.key, d.outage = backend.FingerprintKey(ctx)
	err := backend.CheckSecretsProvider(ctx, run.Plan.SecretsProvider, slices.Sorted(maps.Keys(run.Known)))
	if errors.Is(err, problem.ErrInvalid) {
		return err
	}
	if d.outage == nil {
		d.outage = err
	}
	return nil
}

// finish makes the run's plan from the targets.
func (d *draft) finish() {
	run, f := d.run, d.planner.Fleet
	for _, target := range d.targets {
		run.checkOpenPins(target)
	}
	run.Plan = rulebook.Plan{
		Request:           d.request.String(),
		Scope:             run.Plan.Scope,
		Key:               d.request.Key,
		Waves:             planWaves(d.promoter.Waves(), d.targets, run.Known),
		Replaces:          slices.Sorted(maps.Keys(run.Ends)),
		RollBackOnFailure: f.OnFailure == "rollback",
		TakeOver:          d.request.TakeOver,
		SecretsProvider:   f.SecretsProvider,
		Lists:             record.ListsHash(f.Lists()),
		AllowDelete:       d.request.AllowDelete,
		Notes:             append(d.leftOutNotes(), run.UnlistedNotes(f)...),
	}
	for _, number := range run.Plan.Replaces {
		run.Plan.Notes = append(run.Plan.Notes, fmt.Sprintf("supersedes run %d as it starts, since it lacks a revision which that run has yet to write", number))
	}
	run.AddCommits()
	run.isAsDescribed = run.Plan.Request == Request{Syncs: d.request.Syncs}.String()
	if run.isAsDescribed {
		run.Plan.Digests = run.digests()
	}
}
