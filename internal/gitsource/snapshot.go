package gitsource

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// A snapshot is a commit with all its files, and without its history.

// maxSnapshotHaves limits how many snapshots a request names. Git tries only about that many as the bases of deltas.
const maxSnapshotHaves = 8

// snapshotRequest asks only for what some snapshots lack. It has no wants yet.
func snapshotRequest(haves []plumbing.Hash, content content) request {
	return request{haves: haves, shallows: haves, depth: 1, content: content, isThin: len(haves) > 0}
}

// Prefetch downloads a commit with its files, for a caller that is about to check it out and to compare it with an older one,
// which may be empty. It only saves the other methods bytes.
func (c *Clone) Prefetch(ctx context.Context, hash, older string) error {
	commit, base := plumbing.NewHash(hash), plumbing.NewHash(older)
	return c.run(func() error {
		// A host that cannot filter sends the files of every commit in between. Starting from the older one, each is sent once.
		isCold := len(c.store.commits) == 0
		if isCold && slices.Contains(c.tips, commit) && !c.host.supports(capability.Filter) && c.trySnapshot(ctx, base) {
			if err := c.fetchSince(ctx, base, []plumbing.Hash{commit}); err != nil {
				return err
			}
		}
		return c.fetchFiles(ctx, commit)
	})
}

// trySnapshot asks for a commit by its hash, unless the store has it, and reports whether the store has it now. The host may refuse.
// The commit need not be on any branch, so this does not allow its use.
func (c *Clone) trySnapshot(ctx context.Context, commit plumbing.Hash) bool {
	if c.graph.node(commit) == nil && !commit.IsZero() && !c.host.refusesHashes && c.failure == nil {
		_, _ = c.download(ctx, c.asking(snapshotRequest(c.store.recentSnapshots(), withFiles), []plumbing.Hash{commit}))
	}
	return c.graph.node(commit) != nil
}

func (c *Clone) fetchFiles(ctx context.Context, commit plumbing.Hash) error {
	if err := c.require(ctx, commit); err != nil {
		return err
	}
	return c.fetchSnapshot(ctx, commit, withFiles)
}

// fetchSnapshot downloads what the store lacks of a commit that require has accepted.
func (c *Clone) fetchSnapshot(ctx context.Context, commit plumbing.Hash, content content) error {
	isDone := func() bool {
		if content == withoutFiles {
			return c.store.objects[commit] != nil
		}
		return !c.store.lacksFilesOf(commit)
	}
	if isDone() {
		return nil
	}
	indirect := snapshotRequest(c.store.recentSnapshots(), content)
	direct := c.asking(indirect, []plumbing.Hash{commit})
	tip := c.tipAbove(commit)
	indirect.wants = []plumbing.Hash{tip}
	indirect.depth = c.graph.depth(commit, tip)
	withoutHaves := request{wants: indirect.wants, depth: indirect.depth, content: content}
	_, err := c.fetch(ctx, isDone, direct, indirect, withoutHaves, request{wants: indirect.wants})
	return err
}

// recentSnapshots returns the last commits that were asked for and whose files the store has.
func (s *store) recentSnapshots() (snapshots []plumbing.Hash) {
	seen := commitSet{}
	for _, commit := range slices.Backward(s.wanted) {
		if len(snapshots) == maxSnapshotHaves {
			break
		}
		if seen.add(commit) && !s.lacksFilesOf(commit) && s.objects[commit].kind == plumbing.CommitObject {
			snapshots = append(snapshots, commit)
		}
	}
	return snapshots
}

// lacksFilesOf reports whether a commit, or any of its folders or files, is missing. An object that cannot be decoded is
// not missing: a download would not help, and a checkout reports it.
func (s *store) lacksFilesOf(hash plumbing.Hash) bool {
	if s.objects[hash] == nil {
		return true
	}
	commit, err := s.commit(hash)
	return err == nil && s.lacksPartOf(commit.TreeHash)
}

func (s *store) lacksPartOf(hash plumbing.Hash) bool {
	o := s.objects[hash]
	if o == nil {
		return true
	}
	if o.kind != plumbing.TreeObject || o.isComplete {
		return false
	}
	tree, err := object.GetTree(s, hash)
	if err != nil {
		return false
	}
	for _, entry := range tree.Entries {
		if entry.Mode != filemode.Submodule && s.lacksPartOf(entry.Hash) {
			return true
		}
	}
	o.isComplete = true
	return false
}
