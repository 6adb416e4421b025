package planner

import (
	"context"
	"errors"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/promotion"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// revisionRules returns how a rollout chooses the revisions of its syncs.
func (p *Planner) revisionRules(run *Run, request Request, selected []string) promotion.Rules {
	return promotion.Rules{
		Revisions: request.Revisions, Select: request.Select, From: request.From, KeepRevisions: request.KeepRevisions,
		Hotfix: request.Hotfix, AllowRevert: request.AllowRevert, SkipChecks: request.SkipChecks, IfChanged: request.IfChanged,
		Selected: selected, Held: p.Held, Known: run.Known, Passed: run.passed, RolledBack: run.rolledBack,
	}
}

// chooseRevision returns the revision of one sync of a cluster, and adds what follows from it to the run.
func (d *draft) chooseRevision(ctx context.Context, r *stacks.Resolved, syncName string, sync gitops.Sync) (desired.Revision, error) {
	run := d.run
	subject := promotion.Subject{Cluster: r.Name, Name: syncName, Sync: sync}
	for _, open := range run.Open {
		if revision := open.pendingRelease(r.Name).Revisions[syncName]; revision.Hash != "" {
			subject.Pending = append(subject.Pending, promotion.Pending{Run: open.Number, Revision: revision})
		}
	}
	choice, err := d.promoter.Choose(ctx, subject)
	if errors.Is(err, problem.ErrInvalid) {
		return desired.Revision{}, err
	}
	if err != nil { // it may quote the source's URL, which may be a secret
		return desired.Revision{}, redact.Error(err, r.Redact)
	}

	run.Unchecked[r.Name] = append(run.Unchecked[r.Name], choice.Unchecked...)
	run.Failures[r.Name] = append(run.Failures[r.Name], choice.Failures...)
	for _, open := range run.Open {
		if slices.Contains(choice.Supersedes, open.Number) {
			run.Ends[open.Number] = open.Writes
		}
	}
	return choice.Revision, nil
}
