package pin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

// Locate returns a Git sync's revision with a branch or a tag through which Flux can fetch it now. It
// keeps the revision's own, if that still contains the commit. If none does, the error matches IsMissing.
func (c *Checkouts) Locate(ctx context.Context, sync gitops.Sync, revision desired.Revision) (desired.Revision, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listed, err := c.list(ctx, sync)
	if err != nil {
		return revision, err
	}
	refs := listed.refs
	if revision.Tag != "" && refs.Tags[revision.Tag] == revision.Hash {
		return revision, nil
	}
	branch, err := c.branchOf(ctx, sync, refs, revision)
	if err != nil {
		return revision, err
	}
	if branch != "" {
		pinnedOnlyTheCommit := revision.PinnedBranch() == "" && revision.Tag == ""
		revision.Branch = branch
		revision.Tag = ""
		revision.AnyBranch = pinnedOnlyTheCommit || shouldOmitBranch(refs, branch)
		return revision, nil
	}
	for _, tag := range slices.Sorted(maps.Keys(refs.Tags)) {
		if refs.Tags[tag] == revision.Hash {
			revision.Branch = ""
			revision.Tag = tag
			revision.AnyBranch = false
			return revision, nil
		}
	}
	if slices.Contains(c.PullRequestCommits, revision.Hash) && refs.PointAt(revision.Hash) {
		revision.Branch = refs.Default // where it will be once it is merged
		return revision, nil
	}
	return revision, gitsource.ErrNoCommit
}

// LocateFailure words an error of Locate as a failed pre-check. It returns "" for nil, and for a source that this machine has
// no access to, because the check of the revision's download decides whether that is expected. action is "roll out"
// or "roll back".
func LocateFailure(action, syncName string, revision desired.Revision, err error) string {
	short := health.Short(revision.Hash)
	switch {
	case err == nil, HasNoAccess(err):
		return ""
	case IsMissing(err):
		return fmt.Sprintf("sync %s: %s is on no branch or tag, so Flux could not fetch it; push it to a branch", syncName, short)
	default:
		return fmt.Sprintf("sync %s: cannot read the history to find a branch that has %s: %v; try again, or %s with --skip-checks", syncName, short, err, action)
	}
}

// branchOf returns a branch that contains a revision, or "" if none does. It prefers the revision's own, and then the default.
func (c *Checkouts) branchOf(ctx context.Context, sync gitops.Sync, refs gitsource.Refs, revision desired.Revision) (string, error) {
	if revision.Branch != "" && refs.Branches[revision.Branch] == revision.Hash {
		return revision.Branch, nil
	}
	clone, err := c.clone(ctx, sync)
	if err != nil {
		return "", err
	}
	return c.branches.get(sync, revision.Hash+" "+revision.Branch, func() (string, error) {
		ctx, cancel := withDownloadTimeout(ctx, sync)
		defer cancel()
		return clone.BranchOf(ctx, revision.Hash, revision.Branch, refs.Default)
	})
}
