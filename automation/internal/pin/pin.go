// Package pin resolves each source's branch, tag or range to one commit or digest, so that the
// clusters of a fleet do not all follow a push at once.
package pin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Resolver asks each repository once, so all clusters get the same answer. Its zero value is ready
// for use, by one goroutine.
type Resolver struct {
	// Env holds the caller's sign-in to the clouds.
	Env environ.Vars

	refs    map[string]gitsource.Refs
	answers map[question]answer
}

type question struct{ url, branch, tag, semver string }

type answer struct {
	revision rulebook.Revision
	err      error
}

// Pinnable reports whether a run pins a sync.
func Pinnable(sync gitops.Sync) bool { return !sync.Follow && (sync.Git != nil || sync.OCI != nil) }

// Source tells a pinnable sync's repository from any other.
func Source(sync gitops.Sync) string {
	url := ""
	if sync.Git != nil {
		url, _ = address.Git(text(sync.Git.URL))
	} else {
		url, _ = address.OCI(text(sync.OCI.URL))
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(url)))
}

// Resolve returns the revision of a pinnable sync whose inputs are literals. A commit, branch, tag
// or digest that is asked for takes the place of the sync's own.
func (r *Resolver) Resolve(ctx context.Context, name string, sync gitops.Sync, asked string) (rulebook.Revision, error) {
	// A little longer than Flux gets for the same work.
	ctx, cancel := context.WithTimeout(ctx, sync.Timeout+10*time.Second)
	defer cancel()
	var revision rulebook.Revision
	var err error
	key := "git"
	if sync.Git != nil {
		revision, err = r.git(ctx, *sync.Git, asked)
	} else {
		key = "oci"
		revision, err = r.oci(ctx, *sync.OCI, asked)
	}

	revision.Source = Source(sync)
	var problems problem.List
	switch {
	case errors.Is(err, gitsource.ErrDenied), errors.Is(err, ocisource.ErrDenied):
		problems.Add(problem.Path{"syncs", name, key}, "cannot find the revision to roll out: %v; "+
			"check the URL and the credentials, or give --revision %s=REVISION, or set follow: true", err, name)
	case errors.Is(err, problem.ErrInvalid):
		problems.Include(problem.Path{"syncs", name, key}, err)
	case err != nil:
		return revision, fmt.Errorf("sync %s: cannot find the revision to roll out: %w; if only the clusters reach the source, give --revision %s=REVISION", name, err, name)
	}
	return revision, problems.Err()
}

func (r *Resolver) once(q question, ask func() (rulebook.Revision, error)) (rulebook.Revision, error) {
	a, asked := r.answers[q]
	if !asked {
		a.revision, a.err = ask()
		if r.answers == nil {
			r.answers = map[question]answer{}
		}
		r.answers[q] = a
	}
	return a.revision, a.err
}

// highest returns the highest tag in a range, as Flux picks it.
func highest(tags []string, versions string) (string, error) {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return "", err
	}
	var best *semver.Version
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		if v, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); err == nil && constraint.Check(v) && (best == nil || v.GreaterThan(best)) {
			best = semver.MustParse(tag)
		}
	}
	if best == nil {
		return "", problem.Errorf("no tag is in the range %q; push one, or widen the range", versions)
	}
	return best.Original(), nil
}

// Apply returns the description with its sources pinned.
func Apply(c stacks.Cluster, revisions map[string]rulebook.Revision) stacks.Cluster {
	c.Syncs = maps.Clone(c.Syncs)
	for name, revision := range revisions {
		sync := c.Syncs[name]
		switch {
		case sync.Git != nil:
			g := *sync.Git
			g.Branch, g.Tag, g.SemVer, g.Commit = revision.PinnedBranch(), revision.Tag, "", revision.Hash
			if revision.Tag != "" {
				g.Commit = "" // the gate compares it
			}
			sync.Git = &g
		case sync.OCI != nil:
			o := *sync.OCI
			o.Tag, o.SemVer, o.Digest = "", "", revision.Hash
			sync.OCI = &o
		default:
			continue
		}
		c.Syncs[name] = sync
	}
	return c
}

// Placeholders returns revisions of all zeros for the syncs that a run would resolve.
func Placeholders(c stacks.Cluster) map[string]rulebook.Revision {
	revisions := map[string]rulebook.Revision{}
	for name, sync := range c.Syncs.WithDefaults("") {
		switch {
		case !Pinnable(sync):
		case sync.Git != nil && sync.Git.Commit == "":
			revisions[name] = rulebook.Revision{Hash: strings.Repeat("0", 40), Branch: sync.Git.Branch}
		case sync.OCI != nil && sync.OCI.Digest == "":
			revisions[name] = rulebook.Revision{Hash: "sha256:" + strings.Repeat("0", 64)}
		}
	}
	return revisions
}

func text(in pulumi.StringInput) string {
	literal, _ := in.(pulumi.String)
	return string(literal)
}
