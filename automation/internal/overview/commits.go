package overview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/position"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/commitpage"
)

// commits describes revisions from what the record holds.
type commits struct {
	// recorded holds revisions by their hashes.
	recorded map[string]desired.Revision
	// urls is the result of urlsOf.
	urls map[string]string
	// described holds the results of describe, since most clusters run the same few revisions.
	described map[string]position.Commit
}

func newCommits(urls map[string]string) commits {
	return commits{recorded: map[string]desired.Revision{}, urls: urls, described: map[string]position.Commit{}}
}

func recordedCommits(urls map[string]string, s *rulebook.State, known map[string]rulebook.Cluster) commits {
	c := newCommits(urls)
	for _, cluster := range known {
		c.add(cluster.Target, cluster.Verified, cluster.Promoted)
	}
	for _, run := range s.Runs {
		c.add(slices.Collect(run.Plan.Targets())...)
	}
	return c
}

func (c commits) add(targets ...*rulebook.Target) {
	for _, target := range targets {
		for _, revision := range target.ReleaseOrZero().Revisions {
			if c.recorded[revision.Hash].Commit.IsZero() {
				c.recorded[revision.Hash] = revision
			}
		}
	}
}

func (c commits) describe(hash string) position.Commit {
	if commit, isDescribed := c.described[hash]; isDescribed {
		return commit
	}
	revision := c.recorded[hash]
	commit := position.CommitOf(hash, revision.Commit)
	commit.URL = commitpage.URL(c.urls[revision.Source], hash)
	c.described[hash] = commit
	return commit
}

// gitURLs returns the result of urlsOf for every release that the record has written or plans.
func (r Reader) gitURLs(ctx context.Context) map[string]string {
	var targets []*rulebook.Target
	_ = r.Record.Read(ctx, func(s *rulebook.State) { // the caller's own read reports a failure
		for name := range s.Clusters {
			targets = append(targets, s.Known(name, nil).Target)
		}
		for _, run := range s.Runs {
			targets = slices.AppendSeq(targets, run.Plan.Targets())
		}
	})
	return r.urlsOf(ctx, targets)
}

// urlsOf returns the normalised URLs of some targets' Git repositories, by their Revision.Source. A URL is empty if it is secret,
// or if its description cannot be read.
func (r Reader) urlsOf(ctx context.Context, targets []*rulebook.Target) map[string]string {
	urls := map[string]string{}
	for _, target := range targets {
		for sync, revision := range target.ReleaseOrZero().Revisions {
			if _, isListed := urls[revision.Source]; !isListed {
				urls[revision.Source] = r.urlOf(ctx, target, sync)
			}
		}
	}
	return urls
}

func (r Reader) urlOf(ctx context.Context, target *rulebook.Target, sync string) string {
	source := target.Revisions[sync].Source
	if cached, isCached := r.URLCache.Load(source); isCached {
		return fmt.Sprint(cached)
	}
	description, err := r.Releases.Description(ctx, target)
	if err != nil {
		return ""
	}
	url := ""
	if described := description.Syncs[sync]; described.Git != nil {
		url = position.URLOf(described) // a secret one is still a reference, and so has none
	}
	r.URLCache.Store(source, url)
	return url
}

// SyncCommit is a revision of a sync.
type SyncCommit struct {
	Sync   string          `json:"sync"`
	Commit position.Commit `json:"commit"`
}

// CommitsOf returns each revision of a plan once, sorted by sync.
func (r Reader) CommitsOf(ctx context.Context, plan *rulebook.Plan) []SyncCommit {
	targets := slices.Collect(plan.Targets())
	c := newCommits(r.urlsOf(ctx, targets))
	c.add(targets...)
	return c.of(plan, func(*rulebook.Target, string) bool { return true })
}

// of returns each revision once that a plan has for a target and a sync that are included.
func (c commits) of(plan *rulebook.Plan, include func(target *rulebook.Target, sync string) bool) []SyncCommit {
	var all []SyncCommit
	isListed := map[[2]string]bool{}
	for target := range plan.Targets() {
		for sync, revision := range target.Revisions {
			if key := [2]string{sync, revision.Hash}; !isListed[key] && include(target, sync) {
				isListed[key] = true
				all = append(all, SyncCommit{Sync: sync, Commit: c.describe(revision.Hash)})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b SyncCommit) int { return strings.Compare(a.Sync, b.Sync) })
	return all
}
