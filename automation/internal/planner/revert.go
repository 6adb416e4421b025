package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/rejection"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// checkRevert refuses a revision that would undo a change without --allow-revert: one that was rolled back, one
// that is older than the running one, one that lacks a running hotfix, and one on a branch whose history no longer
// contains the running commit.
func (p *promotion) checkRevert(ctx context.Context, clusterName, syncName string, sync gitops.Sync, revision desired.Revision) error {
	known := p.run.Known[clusterName]
	if p.request.AllowRevert || revision.Hash == known.LastWritten().Revisions[syncName].Hash {
		return nil
	}
	if slices.Contains(p.run.rolledBack, rejection.RollbackKey(syncName, revision.Hash)) {
		if p.request.IfChanged {
			return fmt.Errorf("%w: %s was rolled back; push another revision", ErrUnchanged, health.Short(revision.Hash))
		}
		return problem.Errorf("%s was rolled back; push a fix, or add --allow-revert to ship it again", health.Short(revision.Hash))
	}

	running, isRunning := revisionIn(known.Verified, syncName)
	sharesHistory := isRunning && sync.Git != nil && running.Source == revision.Source
	switch {
	case revision.Hash == running.Hash:
		return nil
	case sharesHistory:
		return p.checkHistory(ctx, clusterName, syncName, sync, revision, running)
	case running.Hotfix && !p.request.Hotfix:
		return errLacksHotfix(revision, running)
	default:
		return nil
	}
}

// checkHistory compares a commit with the running one in the history of their repository.
func (p *promotion) checkHistory(ctx context.Context, clusterName, syncName string, sync gitops.Sync, revision, running desired.Revision) error {
	if _, err := p.checkouts.Dir(ctx, sync, revision.Hash); pin.IsMissing(err) {
		return nil // the pre-checks report that
	}
	short, runningShort := health.Short(revision.Hash), health.Short(running.Hash)

	isAhead, err := p.checkouts.Contains(ctx, sync, revision.Hash, running.Hash)
	var isBehind, runningIsGone bool
	if err == nil && !isAhead && !running.Hotfix {
		// This direction may need a download of its own, which can fail too.
		isBehind, err = p.checkouts.Contains(ctx, sync, running.Hash, revision.Hash)
		if pin.IsMissing(err) {
			runningIsGone, err = true, nil
		}
	}
	mayGoUnchecked := err != nil && (pin.IsClusterOnly(sync, revision, err) || p.request.SkipChecks)
	switch {
	case err != nil && !mayGoUnchecked:
		return fmt.Errorf("sync %s: cannot read the history to compare %s with the running commit: %w; try again, or add --skip-checks", syncName, short, err)
	case err == nil && isAhead:
		return nil
	case running.Hotfix:
		return errLacksHotfix(revision, running)
	case mayGoUnchecked:
		note := fmt.Sprintf("whether the revision of sync %s is older than the running one", syncName)
		p.run.Unchecked[clusterName] = append(p.run.Unchecked[clusterName], note)
		return nil
	case isBehind:
		return problem.Errorf("%s is older than the running commit %s; add --allow-revert, or use `fluxfleet rollback`", short, runningShort)
	}
	// The two have diverged. That is expected after a switch to another branch, and otherwise means a force-push.
	runningIsLost := runningIsGone && (running.Given || running.Branch == "")
	isSameBranch := running.Branch != "" && running.Branch == revision.Branch && !running.Given && !revision.Given
	if runningIsLost || isSameBranch {
		return problem.Errorf("%s does not contain the running commit %s, since the history was rewritten; restore that commit, or add --allow-revert", short, runningShort)
	}
	return nil
}

// checkOpenRuns makes the run supersede, as it starts, each open run that has yet to give the cluster a revision which
// this one lacks. Otherwise that run could get there first, and this one would then take its revision back. isLatest says
// that the revision is new, and the latest that its source has.
func (p *promotion) checkOpenRuns(ctx context.Context, clusterName, syncName string, sync gitops.Sync, revision desired.Revision, isLatest bool) error {
	current := p.run.Known[clusterName].LastWritten().Revisions[syncName]
	for _, open := range p.run.Open {
		pending := open.pendingRelease(clusterName).Revisions[syncName]
		if pending.Hash == "" || pending.Hash == revision.Hash || pending.Hash == current.Hash {
			continue
		}
		isContained := isLatest && !pending.Given
		if sync.Git != nil && pending.Source == revision.Source {
			isContained, _ = p.checkouts.Contains(ctx, sync, revision.Hash, pending.Hash) // in doubt, it is not
		}
		if isContained {
			continue
		}
		if pending.Hotfix && !p.request.Hotfix && !p.request.AllowRevert {
			return syncProblem(syncName, "%s is not known to contain the hotfix %s, which run %d is rolling out; merge that first, or abort that run",
				health.Short(revision.Hash), health.Short(pending.Hash), open.Number)
		}
		p.run.Ends[open.Number] = open.Writes
	}
	return nil
}

// checkOpenPins is checkOpenRuns for the pins of a target.
func (r *Run) checkOpenPins(target *rulebook.Target) {
	for _, open := range r.Open {
		for name, pending := range open.pendingRelease(target.Cluster).Pins {
			if own, isPinned := target.Pins[name]; isPinned && own.Hash != pending.Hash && own.Run < pending.Run {
				r.Ends[open.Number] = open.Writes
			}
		}
	}
}

// pendingRelease returns the release that a rollout has yet to write to a cluster, or the zero Release.
func (o *OpenRun) pendingRelease(clusterName string) desired.Release {
	if !o.HasAhead(clusterName) || o.Plan.Rollback || o.Steps[clusterName].State == rulebook.Skipped {
		return desired.Release{}
	}
	return o.Planned(clusterName).Release
}

func errLacksHotfix(revision, hotfix desired.Revision) error {
	return problem.Errorf("%s is not known to contain the hotfix %s, which is running; merge that first, or add --allow-revert if it was squashed or is no longer needed",
		health.Short(revision.Hash), health.Short(hotfix.Hash))
}
