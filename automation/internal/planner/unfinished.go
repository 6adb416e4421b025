package planner

import (
	"context"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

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
