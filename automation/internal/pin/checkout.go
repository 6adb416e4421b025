package pin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

var errNoAccess = errors.New("this machine has no access to the source")

// IsClusterOnly reports whether a download failed because only the clusters can read the source. That is
// to be expected where the revision was given by its hash, or the credentials are in the cluster.
func IsClusterOnly(sync gitops.Sync, revision rulebook.Revision, err error) bool {
	isExpected := revision.Given
	if g := sync.Git; g != nil {
		isExpected = isExpected || revision.Branch+revision.Tag == "" || g.SecretRef != "" && errors.Is(err, gitsource.ErrDenied)
	} else {
		isExpected = isExpected || sync.OCI.SecretRef+sync.OCI.ServiceAccountName != "" && errors.Is(err, ocisource.ErrDenied)
	}
	return isExpected && HasNoAccess(err)
}

// HasNoAccess reports whether this machine cannot connect to a source's host, or is not let in.
func HasNoAccess(err error) bool { return errors.Is(err, errNoAccess) }

// IsMissing reports whether a source answered, and does not have a revision.
func IsMissing(err error) bool {
	return errors.Is(err, gitsource.ErrNoCommit) || errors.Is(err, ocisource.ErrNotFound)
}

// markNoAccess tells a host that cannot be reached from one that answers with a failure.
func markNoAccess(err error) error {
	network, isNetwork := errors.AsType[*net.OpError](err)
	cannotConnect := isNetwork && (network.Op == "dial" || network.Op == "proxyconnect")
	if cannotConnect || errors.Is(err, gitsource.ErrDenied) || errors.Is(err, ocisource.ErrDenied) {
		return fmt.Errorf("%w: %w", errNoAccess, err)
	}
	return err
}

// Checkouts downloads each repository once, and keeps revisions in temporary folders until Close.
// The zero value is ready, and is safe for concurrent use.
type Checkouts struct {
	// Env holds the caller's sign-in to the clouds.
	Env environ.Vars

	mu       sync.Mutex
	listings map[string]download[listing]
	clones   map[string]download[*gitsource.Clone]
	dirs     map[string]download[string]
	// ancestry holds the answers of isAncestor, each of which may walk the whole history.
	ancestry map[string]download[bool]
}

type listing struct {
	remote gitsource.Remote
	refs   gitsource.Refs
}

type download[T any] struct {
	result T
	err    error
}

func once[T any](cache *map[string]download[T], key string, get func() (T, error)) (T, error) {
	d, done := (*cache)[key]
	if !done {
		d.result, d.err = get()
		if *cache == nil {
			*cache = map[string]download[T]{}
		}
		(*cache)[key] = d
	}
	return d.result, d.err
}

func (c *Checkouts) list(ctx context.Context, sync gitops.Sync) (listing, error) {
	// One cluster may lack the credentials that another has for the same repository.
	key := fmt.Sprint(text(sync.Git.URL), text(sync.Git.Password)+text(sync.Git.SSHKey) != "", sync.Git.GitHubApp != nil)
	return once(&c.listings, key, func() (listing, error) {
		ctx, cancel := context.WithTimeout(ctx, sync.Timeout+10*time.Second)
		defer cancel()
		remote, err := Remote(ctx, c.Env, *sync.Git)
		if err != nil {
			return listing{}, markNoAccess(err)
		}
		refs, err := remote.Refs(ctx)
		if errors.Is(err, context.DeadlineExceeded) { // as behind a firewall that drops packets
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
	return once(&c.clones, text(sync.Git.URL), func() (*gitsource.Clone, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*sync.Timeout+10*time.Second)
		defer cancel()
		return listed.remote.Clone(ctx, slices.AppendSeq(slices.Collect(maps.Values(listed.refs.Branches)), maps.Values(listed.refs.Tags)))
	})
}

// Dir returns a folder that holds a revision of a pinnable sync, whose inputs are literals.
func (c *Checkouts) Dir(ctx context.Context, sync gitops.Sync, revision string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var clone *gitsource.Clone
	if sync.Git != nil {
		var err error
		if clone, err = c.clone(ctx, sync); err != nil {
			return "", err
		}
	}
	return once(&c.dirs, Source(sync)+revision, func() (string, error) {
		dir, err := scratch.Dir("checkout")
		if err != nil {
			return "", err
		}
		if clone != nil {
			return dir, clone.Checkout(revision, dir)
		}
		ctx, cancel := context.WithTimeout(ctx, sync.Timeout)
		defer cancel()
		repository, err := Repository(ctx, c.Env, *sync.OCI)
		if err != nil {
			return dir, markNoAccess(err)
		}
		return dir, markNoAccess(repository.Pull(ctx, revision, dir))
	})
}

// Close removes all that was downloaded.
func (c *Checkouts) Close() {
	for _, d := range c.clones {
		if d.result != nil {
			d.result.Close()
		}
	}
	for _, d := range c.dirs {
		_ = os.RemoveAll(d.result)
	}
}
