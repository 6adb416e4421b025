package gitsource

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// ErrNoCommit means that a commit is not in the history of any of a clone's tips.
var ErrNoCommit = errors.New("the repository has no such commit")

// Clone answers as a full clone of some tips would, but downloads only what each answer needs and the cache lacks.
//
// The cache holds objects and no references. A commit is used only once it is known to be in the history of a tip, and the tips
// come from a listing that the caller made with its own credentials. So nothing is served that the host would not serve now.
//
// A download that is over a limit fails with ErrTooLarge. A Clone is safe for concurrent use.
type Clone struct {
	mu    sync.Mutex
	host  host
	store *store
	graph *graph
	// tips are in the order in which they are searched for a commit.
	tips     []plumbing.Hash
	branches map[string]string
	// failure is that of a download. No other is tried after it, so a host that hangs costs one timeout.
	failure error
}

// Clone returns a clone of some commits that the references point at, which the remote has listed. The tip that most
// likely has the commits of interest should be first. The caller closes the result.
func (r Remote) Clone(refs Refs, tips []string) *Clone {
	c := &Clone{host: host{remote: r, listing: refs.listing}, store: newStore(), tips: hashes(tips), branches: refs.Branches}
	if !r.Uncached {
		c.store.openCache(r.Key())
	}
	c.graph = newGraph(c.store, c.host.shallows())
	return c
}

// Close removes the clone's temporary files.
func (c *Clone) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store.close()
}

// hashes parses hashes, and keeps the first of each.
func hashes(texts []string) (distinct []plumbing.Hash) {
	seen := commitSet{}
	for _, text := range texts {
		if hash := plumbing.NewHash(text); seen.add(hash) {
			distinct = append(distinct, hash)
		}
	}
	return distinct
}

// run calls read with the clone locked. If the cache turns out to be damaged, it is dropped, and read is called again.
func (c *Clone) run(read func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := read()
	if c.store.isDamaged {
		c.store.reset()
		c.graph = newGraph(c.store, c.host.shallows())
		err = read()
	}
	if c.graph.err != nil {
		return c.graph.err
	}
	return err
}

// fetch sends a request for the same thing in several ways, until one succeeds and isDone accepts the result. Hosts differ
// in what they support, so the last should be that of a plain clone. It returns the request as it was finally sent.
func (c *Clone) fetch(ctx context.Context, isDone func() bool, alternatives ...request) (sent request, err error) {
	for _, r := range alternatives {
		switch {
		case c.failure != nil:
			return sent, c.failure
		case c.graph.err != nil:
			return sent, c.graph.err
		case c.store.isDamaged:
			return sent, scratch.ErrDamaged
		case r.byHash && c.host.refusesHashes:
			continue
		}
		sent, err = c.download(ctx, r)
		if err == nil && isDone() {
			return sent, nil
		}
		if ctx.Err() != nil || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrDenied) && !r.byHash {
			break
		}
		if err != nil && r.byHash {
			c.host.refusesHashes = true
		}
	}
	if err == nil {
		return sent, errIncomplete
	}
	if !c.store.isDamaged {
		c.failure = err
	}
	return sent, err
}

var errIncomplete = errors.New("the host did not send a commit that it had listed, as after a force push; try again")

// download adds the answer to one request to the store.
func (c *Clone) download(ctx context.Context, r request) (sent request, err error) {
	file, err := c.store.newFile()
	if err != nil {
		return r, err
	}
	sent, err = c.host.download(ctx, file, r)
	if err != nil {
		return sent, err
	}
	err = c.store.addPack(ctx, file, sent)
	if err == nil || errors.Is(err, ErrTooLarge) || ctx.Err() != nil {
		return sent, err
	}
	return sent, fmt.Errorf("the download from the host is incomplete or cannot be unpacked: %w; check the free space in %s, and try again", err, os.TempDir())
}
