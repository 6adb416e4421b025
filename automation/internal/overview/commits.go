package overview

import (
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/position"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/commitpage"
)

// commits describes revisions from what the record and the fleet file hold.
type commits struct {
	// recorded holds revisions by their hashes.
	recorded map[string]desired.Revision
	// urls holds the Git URLs that the fleet file gives as plain text, by their pin.SourceAt.
	urls map[string]string
}

func newCommits(f *fleet.Fleet, s *rulebook.State, known map[string]rulebook.Cluster) commits {
	c := commits{recorded: map[string]desired.Revision{}, urls: GitURLs(f)}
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
	revision := c.recorded[hash]
	commit := position.CommitOf(hash, revision.Commit)
	commit.URL = commitpage.URL(c.urls[revision.Source], hash)
	return commit
}

// GitURLs returns the normalised Git URLs that a fleet gives as plain text, by their pin.SourceAt.
func GitURLs(f *fleet.Fleet) map[string]string {
	urls, isListed := map[string]string{}, map[pulumi.String]bool{}
	for _, cluster := range f.Clusters {
		for _, sync := range cluster.Syncs {
			if sync.Git == nil {
				continue
			}
			text, isText := sync.Git.URL.(pulumi.String)
			if !isText || isListed[text] {
				continue
			}
			isListed[text] = true
			if url, err := address.Git(string(text)); err == nil {
				urls[pin.SourceAt(url)] = url
			}
		}
	}
	return urls
}

// SyncCommit is a revision of a sync.
type SyncCommit struct {
	Sync   string          `json:"sync"`
	Commit position.Commit `json:"commit"`
}

// CommitsOf returns each revision of a plan once, sorted by sync. urls is the result of GitURLs.
func CommitsOf(plan *rulebook.Plan, urls map[string]string) []SyncCommit {
	c := commits{recorded: map[string]desired.Revision{}, urls: urls}
	c.add(slices.Collect(plan.Targets())...)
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
