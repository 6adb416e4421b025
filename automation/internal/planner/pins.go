package planner

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/pinning"
	"github.com/fluxfleet/fluxfleet/automation/internal/promotion"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// pinRules returns how a rollout chooses its pins.
func (p *Planner) pinRules(ctx context.Context, run *Run, request Request, promoter *promotion.Promoter) (pinning.Rules, error) {
	rules := pinning.Rules{
		Run: run.Number, From: request.From, Held: p.Held,
		Hotfix: request.Hotfix, AllowRevert: request.AllowRevert, RolledBack: run.rolledBack,
		// A hotfix of a given revision skips waves, and must not take other changes with it.
		KeepsAll: request.KeepRevisions || request.Hotfix && len(request.Revisions) > 0,
	}
	err := p.Record.Read(ctx, func(s *rulebook.State) {
		for _, members := range promoter.Waves() {
			rules.Waves = append(rules.Waves, pinning.NewWave(members, s, run.Known, promoter.IsSelected))
		}
	})
	return rules, err
}

// checkOpenPins makes the run supersede, as it starts, each open run that has yet to write a newer pin than a target's.
func (r *Run) checkOpenPins(target *rulebook.Target) {
	for _, open := range r.Open {
		for name, pending := range open.pendingRelease(target.Cluster).Pins {
			if own, isPinned := target.Pins[name]; isPinned && own.Hash != pending.Hash && own.Run < pending.Run {
				r.Ends[open.Number] = open.Writes
			}
		}
	}
}

// PinNested completes the targets of some jobs, and keeps what else the jobs found.
func (r *Run) PinNested(ctx context.Context, pinner *pinning.Pinner, jobs []*pinning.Job) error {
	if err := pinner.PinNested(ctx, jobs); err != nil {
		return err
	}
	for _, job := range jobs {
		name := job.Target.Cluster
		if job.Target.Nested != "" {
			r.Trees[job.Target.Nested] = job.Tree
		}
		r.Warnings[name] = append(r.Warnings[name], job.Warnings...)
		if job.Failure != "" {
			r.Failures[name] = append(r.Failures[name], job.Failure)
		}
	}
	return nil
}
