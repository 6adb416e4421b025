package pin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// Checkouts lists each repository once, and keeps revisions in temporary folders until Close.
// The zero value is ready for use, and is safe for concurrent use.
type Checkouts struct {
	// Env holds the environment variables with the caller's cloud credentials.
	Env environ.Vars
	// PullRequestCommits may be checked out even if no branch or tag has them, as long as another reference points
	// at them. Flux cannot fetch such a commit, so this is only for plans.
	PullRequestCommits []string

	mu       sync.Mutex
	listings shared[listing]
	clones   memo.Cache[*gitsource.Clone]
	dirs     shared[string]
	// ancestry holds the results of Contains, and branches those of branchOf. Each may walk the whole history.
	ancestry shared[bool]
	branches shared[string]
	// commits holds the results of WithCommit.
	commits shared[desired.Commit]
	// cleanups remove what was downloaded.
	cleanups []func()
}

// listing is a Git repository's branches and tags, and the remote that they were read from.
type listing struct {
	remote gitsource.Remote
	refs   gitsource.Refs
}

func (c *Checkouts) list(ctx context.Context, sync gitops.Sync) (listing, error) {
	// One cluster may lack the credentials that another has for the same repository.
	hasCredentials := text(sync.Git.Password) != "" || text(sync.Git.SSHKey) != ""
	key := fmt.Sprint(text(sync.Git.URL), hasCredentials, sync.Git.GitHubApp != nil)
	return c.listings.get(sync, key, func() (listing, error) {
		ctx, cancel := context.WithTimeout(ctx, sync.Timeout+timeoutMargin)
		defer cancel()
		remote, err := GitRemote(ctx, c.Env, sync.ReadAs, *sync.Git)
		if err != nil {
			return listing{}, markNoAccess(err)
		}
		refs, err := remote.Refs(ctx)
		if errors.Is(err, context.DeadlineExceeded) { // for example, behind a firewall that drops packets
			return listing{}, fmt.Errorf("%w: %w", errNoAccess, err)
		}
		return listing{remote, refs}, markNoAccess(err)
	})
}

func (c *Checkouts) clone(ctx context.Context, sync gitops.Sync) (*gitsource.Clone, error) {
	listed, err := c.list(ctx, sync)
	if err != nil {
		return nil, err
	}
	return c.clones.Get(listed.remote.Key(), func() (*gitsource.Clone, error) {
		tips := listed.refs.Tips(sync.Git.Branch)
		for _, commit := range listed.refs.Others {
			if slices.Contains(c.PullRequestCommits, commit) {
				tips = append(tips, commit)
			}
		}
		clone := listed.remote.Clone(listed.refs, tips)
		c.cleanups = append(c.cleanups, clone.Close)
		return clone, nil
	})
}

// withDownloadTimeout limits one read of a sync's clone.
func withDownloadTimeout(ctx context.Context, sync gitops.Sync) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 2*sync.Timeout+timeoutMargin)
}

// Dir returns a folder that holds a revision of a pinnable sync, whose inputs are literals.
func (c *Checkouts) Dir(ctx context.Context, sync gitops.Sync, revision string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var clone *gitsource.Clone
	if sync.Git != nil {
		var err error
		clone, err = c.clone(ctx, sync)
		if err != nil {
			return "", err
		}
	}
	mediaType := mediaTypeOf(sync.OCI)
	return c.dirs.get(sync, revision+mediaType, func() (string, error) {
		dir, err := scratch.Dir("checkout")
		if err != nil {
			return "", err
		}
		c.cleanups = append(c.cleanups, func() { _ = os.RemoveAll(dir) })
		if clone != nil {
			ctx, cancel := withDownloadTimeout(ctx, sync)
			defer cancel()
			return dir, clone.Checkout(ctx, revision, dir)
		}
		ctx, cancel := context.WithTimeout(ctx, sync.Timeout)
		defer cancel()
		repository, err := OCIRepository(ctx, c.Env, sync.ReadAs, *sync.OCI)
		if err != nil {
			return dir, markNoAccess(err)
		}
		return dir, markNoAccess(repository.Pull(ctx, revision, mediaType, dir))
	})
}

// Close removes the temporary folders.
func (c *Checkouts) Close() {
	for _, cleanup := range c.cleanups {
		cleanup()
	}
}
