package pin

import (
	"context"

	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// Contains reports whether ancestor is in the history of commit, in a Git sync's repository.
func (c *Checkouts) Contains(ctx context.Context, sync gitops.Sync, commit, ancestor string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if commit == ancestor {
		return true, nil
	}
	clone, err := c.clone(ctx, sync)
	if err != nil {
		return false, err
	}
	return c.ancestry.get(sync, ancestor+commit, func() (bool, error) {
		ctx, cancel := withDownloadTimeout(ctx, sync)
		defer cancel()
		return clone.IsAncestor(ctx, ancestor, commit)
	})
}
