// Package pin resolves each source's branch, tag or semver range to one commit or digest, so that the
// clusters of a fleet do not all follow a push at once. It also writes the pins into a cluster's description.
package pin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Resolver resolves the revisions of syncs. It queries each repository once, so all clusters get the same revision.
type Resolver struct {
	// Env holds the environment variables with the caller's cloud credentials.
	Env environ.Vars
	// Repositories must be set.
	Repositories *Repositories

	revisions shared[desired.Revision]
}

// timeoutMargin is added to a sync's timeout, so that we wait a little longer than Flux does for the same work.
const timeoutMargin = 10 * time.Second

// Pinnable reports whether a run pins a sync.
func Pinnable(sync gitops.Sync) bool { return !sync.Follow && (sync.Git != nil || sync.OCI != nil) }

// Source returns a short hash that identifies a pinnable sync's repository.
func Source(sync gitops.Sync) string { return SourceAt(urlOf(sync)) }

// urlOf returns the normalised URL of a pinnable sync's repository.
func urlOf(sync gitops.Sync) (url string) {
	if sync.Git != nil {
		url, _ = address.Git(text(sync.Git.URL))
	} else {
		url, _ = address.OCI(text(sync.OCI.URL))
	}
	return url
}

// SourceAt returns the short hash that identifies the repository at a normalised URL.
func SourceAt(url string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(url))) }

// Resolve returns the revision of a pinnable sync whose inputs are literals. If requested is not
// empty, it is a commit, branch, tag or digest that overrides the sync's own reference.
func (r *Resolver) Resolve(ctx context.Context, name string, sync gitops.Sync, requested string) (desired.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, sync.Timeout+timeoutMargin)
	defer cancel()
	var revision desired.Revision
	var err error
	key := "git"
	if sync.Git != nil {
		revision, err = r.resolveGit(ctx, sync, requested)
	} else {
		key = "oci"
		revision, err = r.resolveOCI(ctx, sync, requested)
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
		return revision, fmt.Errorf("sync %s: cannot find the revision to roll out: %w; if only the clusters can reach the source, give --revision %s=REVISION", name, err, name)
	}
	return revision, problems.Err()
}

func emptyRangeError(within string) error {
	return problem.Errorf("no tag is in the range %q; push one, or widen the range", within)
}

// Describe returns a pin's revision for a message: a version, a short hash, or a tag with its short hash.
func Describe(p desired.Pin) string {
	switch p.Version {
	case p.Hash:
		return p.Version
	case "":
		return health.Short(p.Hash)
	default:
		return p.Version + "@" + health.Short(p.Hash)
	}
}

// text returns the value of a literal input, or "" for any other input.
func text(in pulumi.StringInput) string {
	literal, _ := in.(pulumi.String)
	return string(literal)
}
