package gitsource

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// maxHistoryHaves keeps a request, and the host's acknowledgements, within the buffers of an SSH connection.
const maxHistoryHaves = 64

// fetchSince downloads the commits that are in the history of some others, and not in that of base. Afterwards every path
// down from them ends at a root or in the known history of base, so whether they contain base is certain.
//
// It names base as a have, whether the store has it or not. The host then sends exactly what is newer, which neither a depth
// nor a date could express.
func (c *Clone) fetchSince(ctx context.Context, base plumbing.Hash, commits []plumbing.Hash) error {
	var previous []plumbing.Hash
	for round := 0; ; round++ {
		present, missing := c.graph.since(base, commits)
		if len(missing) == 0 {
			return nil
		}
		canSaveBytes := round == 0 || !c.host.refusesHashes && !slices.Equal(missing, previous)
		if !canSaveBytes {
			return c.fetchAllSince(ctx, base, commits, missing)
		}
		previous = missing

		// The host may leave out too much here, since the heads' histories have gaps. The next round then asks again.
		heads := c.graph.headsApartFrom(missing, maxHistoryHaves)
		r := request{haves: append(heads, base), content: withoutFiles, isThin: true}
		direct := c.asking(r, missing)
		direct.shallows = c.snapshotsNewerThan(ctx, base, present)
		direct.haves = slices.Concat(r.haves, direct.shallows)
		if _, err := c.fetchHistory(ctx, direct, r, commits); err != nil {
			return err
		}
	}
}

// fetchAllSince names only base as a have, and allows no delta that could hide a commit. So what is still missing afterwards
// is in the history of base, and is recorded as such.
func (c *Clone) fetchAllSince(ctx context.Context, base plumbing.Hash, commits, missing []plumbing.Hash) error {
	r := request{haves: []plumbing.Hash{base}, content: withoutFiles}
	sent, err := c.fetchHistory(ctx, c.asking(r, missing), r, commits)
	if err != nil {
		return err
	}
	_, missing = c.graph.since(base, commits)
	asked := c.graph.knownHistory(sent.wants...)
	for _, commit := range missing {
		if len(sent.haves) == 0 || !asked[commit] {
			return errIncomplete
		}
	}
	if c.graph.err == nil {
		c.store.addAncestors(base, missing)
	}
	return c.graph.err
}

// fetchHistory sends a direct request. If the host refuses that, it sends the other for the tips that lead to some commits.
func (c *Clone) fetchHistory(ctx context.Context, direct, indirect request, commits []plumbing.Hash) (sent request, err error) {
	isTip := c.tipSet()
	for _, commit := range commits {
		if !isTip[commit] {
			commit = c.tipAbove(commit)
		}
		indirect.wants = append(indirect.wants, commit)
	}
	return c.fetch(ctx, func() bool { return true }, direct, indirect, request{wants: indirect.wants})
}

// asking returns a request that asks for exactly some commits.
func (c *Clone) asking(r request, commits []plumbing.Hash) request {
	isTip := c.tipSet()
	r.wants = commits
	r.byHash = slices.ContainsFunc(commits, func(commit plumbing.Hash) bool { return !isTip[commit] })
	return r
}

func (c *Clone) tipSet() commitSet {
	tips := commitSet{}
	for _, tip := range c.tips {
		tips.add(tip)
	}
	return tips
}

// tipAbove returns a tip that is known to contain a commit, which require has accepted.
func (c *Clone) tipAbove(commit plumbing.Hash) plumbing.Hash {
	if slices.Contains(c.tips, commit) {
		return commit
	}
	return c.tips[max(0, c.graph.firstKnownToContain(commit, c.tips))]
}

// snapshotsNewerThan returns those of some commits whose files a host that cannot filter should not send again with their
// history. They are named as shallow. That would make the host send all history if one were an ancestor of base, so the
// times are compared first. A wrong clock thus costs bytes, and changes no result.
func (c *Clone) snapshotsNewerThan(ctx context.Context, base plumbing.Hash, commits commitSet) []plumbing.Hash {
	if c.host.supports(capability.Filter) || len(commits) == 0 {
		return nil
	}
	snapshots := slices.DeleteFunc(c.store.recentSnapshots(), func(snapshot plumbing.Hash) bool { return !commits[snapshot] })
	// The files in which base differs cost about as much as those that are saved, and are kept.
	if len(snapshots) == 0 || !c.trySnapshot(ctx, base) {
		return nil
	}
	baseTime := c.graph.node(base).time
	return slices.DeleteFunc(snapshots, func(snapshot plumbing.Hash) bool { return !c.graph.node(snapshot).time.After(baseTime) })
}
