package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// checkRevert refuses a revision that would take something back unasked: one that was rolled back, one that
// is older than what runs, one that lacks a hotfix, and one on a branch whose history has lost what runs.
func (z *freezer) checkRevert(ctx context.Context, cluster, name string, sync gitops.Sync, revision rulebook.Revision) error {
	known, short := z.frozen.known[cluster], health.Short(revision.Hash)
	if z.request.AllowRevert || revision.Hash == known.Held().Revisions[name].Hash {
		return nil
	}
	wasRolledBack := slices.Contains(z.rolledBack, rulebook.RollbackKey(name, revision.Hash))
	if wasRolledBack && z.request.IfChanged {
		return fmt.Errorf("%w: %s was rolled back; push another revision", ErrUnchanged, short)
	}
	if wasRolledBack {
		return problem.Errorf("%s was rolled back; push a fix, or add --allow-revert to ship it again", short)
	}

	running, runs := revisionIn(known.Verified, name)
	if revision.Hash == running.Hash {
		return nil
	}
	runningShort := health.Short(running.Hash)
	lacksHotfix := problem.Errorf("%s is not known to contain the hotfix %s, which runs; merge that first, or add --allow-revert if it was squashed or is no longer needed", short, runningShort)
	if !runs || sync.Git == nil || running.Source != revision.Source {
		if running.Hotfix && !z.request.Hotfix {
			return lacksHotfix
		}
		return nil
	}

	if _, err := z.checkouts.Dir(ctx, sync, revision.Hash); pin.IsMissing(err) {
		return nil // the pre-checks report that
	}
	isAhead, err := z.checkouts.Contains(ctx, sync, revision.Hash, running.Hash)
	switch {
	case err == nil && isAhead:
		return nil
	case running.Hotfix && (err == nil || pin.IsClusterOnly(sync, revision, err) || z.request.SkipChecks):
		return lacksHotfix
	case err != nil && (pin.IsClusterOnly(sync, revision, err) || z.request.SkipChecks):
		z.unchecked[cluster] = append(z.unchecked[cluster], fmt.Sprintf("whether the revision of sync %s is older than what runs", name))
		return nil
	case err != nil:
		return fmt.Errorf("sync %s: cannot read the history to compare %s with what runs: %w; try again, or add --skip-checks", name, short, err)
	}

	isBehind, err := z.checkouts.Contains(ctx, sync, running.Hash, revision.Hash)
	switch {
	case isBehind:
		return problem.Errorf("%s is older than %s, which runs; add --allow-revert, or use `fluxfleet rollback`", short, runningShort)
	case err != nil && (running.Given || running.Branch == "") || running.Branch != "" && running.Branch == revision.Branch && !running.Given && !revision.Given:
		return problem.Errorf("%s does not contain %s, which runs, since the history was rewritten; restore that commit, or add --allow-revert", short, runningShort)
	}
	return nil
}
