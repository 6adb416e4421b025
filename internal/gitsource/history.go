package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// Require fails with ErrNoCommit unless a commit is in the history of one of the clone's tips.
func (c *Clone) Require(ctx context.Context, commit string) error {
	return c.run(func() error { return c.require(ctx, plumbing.NewHash(commit)) })
}

func (c *Clone) require(ctx context.Context, commit plumbing.Hash) error {
	if commit.IsZero() { // it is not a hash
		return ErrNoCommit
	}
	index := slices.Index(c.tips, commit)
	if index < 0 {
		index = c.graph.firstKnownToContain(commit, c.tips)
	}
	if index < 0 {
		var err error
		index, err = c.firstToContain(ctx, commit, c.tips)
		if err != nil {
			return err
		}
	}
	if index < 0 {
		return ErrNoCommit
	}
	// The next commit is likely to be on the same branch.
	c.tips = slices.Concat(c.tips[index:index+1], c.tips[:index], c.tips[index+1:])
	return nil
}

// BranchOf returns a branch that has a commit in its history, or "" if none does. It tries the preferred branches, which
// need not exist, and then the others by name. The clone's tips must include every branch.
func (c *Clone) BranchOf(ctx context.Context, commit string, preferred ...string) (branch string, err error) {
	var names []string
	var tips []plumbing.Hash
	seen := commitSet{}
	for _, name := range slices.Concat(preferred, slices.Sorted(maps.Keys(c.branches))) {
		if tip, exists := c.branches[name]; exists && seen.add(plumbing.NewHash(tip)) {
			names = append(names, name)
			tips = append(tips, plumbing.NewHash(tip))
		}
	}
	err = c.run(func() error {
		index, err := c.firstToContain(ctx, plumbing.NewHash(commit), tips)
		if index >= 0 {
			branch = names[index]
		}
		return err
	})
	return branch, err
}

// firstToContain returns the index of the first tip that has a commit in its history, or -1.
// It searches each of the first two alone, since they usually have the commit, and then all others in one download.
func (c *Clone) firstToContain(ctx context.Context, commit plumbing.Hash, tips []plumbing.Hash) (int, error) {
	for start, end := 0, 0; start < len(tips); start = end {
		end = start + 1
		if start == 2 {
			end = len(tips)
		}
		if c.graph.firstKnownToContain(commit, tips[start:start+1]) == 0 {
			return start, nil
		}
		if err := c.fetchSince(ctx, commit, tips[start:end]); err != nil {
			return -1, err
		}
		if index := c.graph.firstKnownToContain(commit, tips[start:end]); index >= 0 {
			return start + index, nil
		}
	}
	return -1, nil
}

// IsAncestor reports whether commit equals of, or is in its history. It fails with ErrNoCommit if the clone has commit and lacks of.
func (c *Clone) IsAncestor(ctx context.Context, commit, of string) (isAncestor bool, err error) {
	older, newer := plumbing.NewHash(commit), plumbing.NewHash(of)
	err = c.run(func() error {
		isAncestor = false
		err := c.require(ctx, newer)
		if errors.Is(err, ErrNoCommit) {
			olderErr := c.require(ctx, older)
			if errors.Is(olderErr, ErrNoCommit) {
				return nil
			}
			return cmp.Or(olderErr, err)
		}
		if err != nil {
			return err
		}
		index, err := c.firstToContain(ctx, older, []plumbing.Hash{newer})
		isAncestor = index == 0
		return err
	})
	return isAncestor, err
}

// Range counts the commits that are reachable from to and not from from, as `git rev-list --count FROM..TO` does.
// It also returns at most limit of them, newest first, in that command's order. It fails with ErrNoCommit if the clone lacks either.
func (c *Clone) Range(ctx context.Context, from, to string, limit int) (newest []Commit, count int, err error) {
	base, tip := plumbing.NewHash(from), plumbing.NewHash(to)
	err = c.run(func() error {
		commits, err := c.between(ctx, base, tip)
		if err != nil {
			return err
		}
		newest, count = nil, len(commits)
		for _, hash := range c.graph.newestFirst(commits, tip, limit) {
			commit, err := c.describe(hash)
			if err != nil {
				return err
			}
			newest = append(newest, commit)
		}
		return nil
	})
	return newest, count, err
}

// between returns the commits that are in the history of tip and not in that of base.
func (c *Clone) between(ctx context.Context, base, tip plumbing.Hash) (commitSet, error) {
	if shallows := c.host.shallows(); len(shallows) > 0 {
		return nil, fmt.Errorf("the host lacks the parent of commit %.12s; serve the repository with its whole history", shallows[0])
	}
	for _, commit := range []plumbing.Hash{tip, base} {
		if err := c.require(ctx, commit); err != nil {
			return nil, err
		}
	}
	if err := c.fetchSince(ctx, base, []plumbing.Hash{tip}); err != nil {
		return nil, err
	}
	// A commit that does not descend from base could be its ancestor, behind a gap. If any is, one of the oldest is.
	for {
		commits, _ := c.graph.since(base, []plumbing.Hash{tip})
		for commit := range commits {
			isOldest := !slices.ContainsFunc(c.graph.parents(commit), func(p plumbing.Hash) bool { return p == base || commits[p] })
			if !isOldest {
				continue
			}
			if err := c.fetchSince(ctx, commit, []plumbing.Hash{base}); err != nil {
				return nil, err
			}
		}
		if remaining, _ := c.graph.since(base, []plumbing.Hash{tip}); len(remaining) == len(commits) {
			return commits, nil
		}
	}
}
