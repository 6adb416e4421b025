package promotion

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/rejection"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// skipChecks is the usual way past a history that cannot be read. It names the action, since `plan` has no such flag.
const skipChecks = "roll out with --skip-checks"

// checkRevert refuses a revision that would undo a change without --allow-revert: one that was rolled back, one
// that is older than the running one, one that lacks a running hotfix, and one on a branch whose history no longer
// contains the running commit.
func (d *decision) checkRevert(ctx context.Context) error {
	revision := d.Revision
	if d.rules.AllowRevert || revision.Hash == d.current.Hash {
		return nil
	}
	if slices.Contains(d.rules.RolledBack, rejection.RollbackKey(d.Name, revision.Hash)) {
		if d.rules.IfChanged {
			return fmt.Errorf("%w: %s was rolled back; push another revision", ErrUnchanged, health.Short(revision.Hash))
		}
		return problem.Errorf("%s was rolled back; push a fix, or add --allow-revert to ship it again", health.Short(revision.Hash))
	}

	running, isRunning := d.known.Verified.ReleaseOrZero().Revisions[d.Name]
	sharesHistory := isRunning && d.Sync.Git != nil && running.Source == revision.Source
	switch {
	case revision.Hash == running.Hash:
		return nil
	case sharesHistory:
		return d.checkHistory(ctx, running)
	case running.Hotfix && !d.rules.Hotfix:
		return errLacksHotfix(revision, running)
	default:
		return nil
	}
}

// checkHistory compares the commit with the running one in the history of their repository.
func (d *decision) checkHistory(ctx context.Context, running desired.Revision) error {
	revision := d.Revision
	if d.isMissing(ctx, revision) {
		return nil // the pre-checks report that
	}
	short, runningShort := health.Short(revision.Hash), health.Short(running.Hash)

	isAhead, err := d.checkouts.Contains(ctx, d.Sync, revision.Hash, running.Hash)
	var isBehind, runningIsGone bool
	if err == nil && !isAhead && !running.Hotfix {
		// This direction may need a download of its own, which can fail too.
		isBehind, err = d.checkouts.Contains(ctx, d.Sync, running.Hash, revision.Hash)
		if pin.IsMissing(err) {
			runningIsGone = true
			err = nil
		}
	}
	switch {
	case err != nil:
		return d.checkWithoutHistory(running, err)
	case isAhead:
		return nil
	case running.Hotfix:
		return errLacksHotfix(revision, running)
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

// checkWithoutHistory is checkHistory for a history that could not be read.
func (d *decision) checkWithoutHistory(running desired.Revision, cause error) error {
	mayGoUnchecked := d.mayGoUnchecked(cause)
	switch {
	case running.Hotfix && mayGoUnchecked:
		return errLacksHotfix(d.Revision, running)
	case running.Hotfix:
		return d.errHistory("the running hotfix", cause, "add --allow-revert")
	case !mayGoUnchecked:
		return d.errHistory("the running commit", cause, skipChecks)
	}
	d.Unchecked = append(d.Unchecked, fmt.Sprintf("whether the revision of sync %s is older than the running one", d.Name))
	return nil
}

// checkOpenRuns makes the run supersede, as it starts, each open run that has yet to give the cluster a revision which
// this one lacks. Otherwise that run could get there first, and this one would then take its revision back. isLatest says
// that the revision is new, and the latest that its source has.
func (d *decision) checkOpenRuns(ctx context.Context, isLatest bool) error {
	for _, pending := range d.Pending {
		if pending.Hash == d.Revision.Hash || pending.Hash == d.current.Hash {
			continue
		}
		isContained, err := d.containsPending(ctx, pending, isLatest)
		if err != nil {
			return err
		}
		if isContained {
			continue
		}
		if d.mustContain(pending) {
			return d.refuse("%s is not known to contain the hotfix %s, which run %d is rolling out; merge that first, or abort that run",
				health.Short(d.Revision.Hash), health.Short(pending.Hash), pending.Run)
		}
		d.Supersedes = append(d.Supersedes, pending.Run)
	}
	return nil
}

// mustContain reports whether the run is refused if it lacks a pending revision, instead of superseding that run.
func (d *decision) mustContain(pending Pending) bool {
	return pending.Hotfix && !d.rules.Hotfix && !d.rules.AllowRevert
}

// containsPending reports whether the revision is known to contain one that an open run has yet to write.
func (d *decision) containsPending(ctx context.Context, pending Pending, isLatest bool) (bool, error) {
	sharesHistory := d.Sync.Git != nil && pending.Source == d.Revision.Source
	if !sharesHistory {
		return isLatest && !pending.Given, nil
	}
	isContained, err := d.checkouts.Contains(ctx, d.Sync, d.Revision.Hash, pending.Hash)
	// As in the pre-checks, this machine need not have access to the sources of a cluster that only workers reach.
	isLeftToWorkers := pin.HasNoAccess(err) && !releases.ReachableLocally(d.fleet.Clusters[d.Cluster])
	switch {
	case err == nil:
		return isContained, nil
	case pin.IsMissing(err): // the pre-checks report that
		return false, nil
	case d.mayGoUnchecked(err), isLeftToWorkers:
		d.Unchecked = append(d.Unchecked, fmt.Sprintf("whether the revision of sync %s contains that of run %d", d.Name, pending.Run))
		return false, nil
	case d.mustContain(pending):
		return false, d.errHistory(fmt.Sprintf("the hotfix of run %d", pending.Run), err, "abort that run")
	default:
		return false, d.errHistory(fmt.Sprintf("the commit of run %d", pending.Run), err, skipChecks)
	}
}

// mayGoUnchecked reports whether the run may go on after a read of the history has failed.
func (d *decision) mayGoUnchecked(err error) bool {
	return d.rules.SkipChecks || pin.IsClusterOnly(d.Sync, d.Revision, err)
}

func (d *decision) errHistory(other string, cause error, wayOut string) error {
	return fmt.Errorf("sync %s: cannot read the history to compare %s with %s: %w; try again, or %s",
		d.Name, health.Short(d.Revision.Hash), other, cause, wayOut)
}

func errLacksHotfix(revision, hotfix desired.Revision) error {
	return problem.Errorf("%s is not known to contain the hotfix %s, which is running; merge that first, or add --allow-revert if it was squashed or is no longer needed",
		health.Short(revision.Hash), health.Short(hotfix.Hash))
}
