package gitsource

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// maxHeaderLength limits, in characters, what is kept of a commit's subject and of its author.
const maxHeaderLength = 500

// Commit describes one commit. Its text comes from the repository, and may contain control characters.
type Commit struct {
	Hash string
	// Subject is the first paragraph of the message, and Author the author's name.
	Subject, Author string
	// Time is when it was committed, which a rebase or a squash merge renews.
	Time time.Time
}

// Commit describes a commit, or fails with ErrNoCommit. It downloads no files from a host that can leave them out.
func (c *Clone) Commit(ctx context.Context, hash string) (found Commit, err error) {
	commit := plumbing.NewHash(hash)
	err = c.run(func() error {
		if err := c.require(ctx, commit); err != nil {
			return err
		}
		if err := c.fetchSnapshot(ctx, commit, withoutFiles); err != nil {
			return err
		}
		found, err = c.describe(commit)
		return err
	})
	return found, err
}

func (c *Clone) describe(hash plumbing.Hash) (Commit, error) {
	commit, err := c.store.commit(hash)
	if err != nil {
		return Commit{}, err
	}
	var subject strings.Builder
	for line := range strings.Lines(strings.TrimSpace(commit.Message)) {
		line = strings.TrimSpace(line)
		if line == "" {
			break
		}
		subject.WriteString(line + " ")
	}
	return Commit{
		Hash:    commit.Hash.String(),
		Subject: fmt.Sprintf("%.*s", maxHeaderLength, strings.TrimSpace(subject.String())),
		Author:  fmt.Sprintf("%.*s", maxHeaderLength, commit.Author.Name),
		Time:    commit.Committer.When,
	}, nil
}
