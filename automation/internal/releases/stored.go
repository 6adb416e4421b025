package releases

import (
	"context"

	"k8s.io/utils/lru"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Description returns a target's frozen description, with the current fleet file's way to reach the cluster. The caller must
// not change its maps, or what it points to.
func (c *Catalog) Description(ctx context.Context, target *rulebook.Target) (stacks.Cluster, error) {
	description, err := c.storedDescription(ctx, target.Description)
	if err != nil {
		return stacks.Cluster{}, err
	}
	byKey := map[string]stacks.Cluster{target.Description: description}
	if target.Scope != nil {
		description = description.Only(target.Scope)
	}
	if !target.IsFirstFormat() {
		sources := map[string]stacks.Cluster{}
		for sync := range target.Syncs {
			key := target.OriginOf(sync).Description
			if _, isLoaded := byKey[key]; !isLoaded {
				byKey[key], err = c.storedDescription(ctx, key)
				if err != nil {
					return stacks.Cluster{}, err
				}
			}
			sources[sync] = byKey[key]
		}
		description = description.WithSyncs(sources)
	}

	if current, isListed := c.fleet.Clusters[target.Cluster]; isListed {
		description = description.WithAccessOf(current)
	}
	return description, nil
}

// Tree returns what is nested in a release. The caller must not change it.
func (c *Catalog) Tree(ctx context.Context, release desired.Release) (pin.Tree, error) {
	sources := map[string]pin.Tree{}
	for sync := range release.Syncs {
		tree, err := c.storedTree(ctx, release.OriginOf(sync).Nested)
		if err != nil {
			return pin.Tree{}, err
		}
		sources[sync] = tree
	}
	return pin.Assemble(sources), nil
}

func (c *Catalog) storedTree(ctx context.Context, key string) (pin.Tree, error) {
	if key == "" {
		return pin.Tree{}, nil
	}
	return readCached(ctx, c.trees, key, c.record.Tree)
}

func (c *Catalog) storedDescription(ctx context.Context, key string) (stacks.Cluster, error) {
	return readCached(ctx, c.descriptions, key, c.record.Description)
}

// readCached returns what the record has under a hash, and so never changes.
func readCached[T any](ctx context.Context, cache *lru.Cache, key string, read func(context.Context, string) (T, error)) (T, error) {
	if cached, isCached := cache.Get(key); isCached {
		return cached.(T), nil
	}
	value, err := read(ctx, key)
	if err == nil {
		cache.Add(key, value)
	}
	return value, err
}

// Rebase returns a target of some scope with what the syncs share taken from the cluster's current target, which another
// run may have written since the planning. It stores the description of the result.
func (c *Catalog) Rebase(ctx context.Context, planned, current *rulebook.Target) (*rulebook.Target, error) {
	if planned.Scope == nil || planned.Shared == current.Shared {
		return planned, nil
	}
	own, err := c.Description(ctx, planned)
	if err != nil {
		return nil, err
	}
	base, err := c.Description(ctx, current)
	if err != nil {
		return nil, err
	}
	description := base.Replacing(planned.Scope, own)

	rebased := *planned
	rebased.Shared = current.Shared
	rebased.FluxVersion = current.FluxVersion
	rebased.HandedOver = current.HandedOver
	rebased.Secrets = planned.SecretsInheriting(current.Release)
	rebased.Description, err = record.DescriptionHash(description)
	if err != nil {
		return nil, err
	}
	if err := c.DigestSyncs(ctx, planned.Cluster, description, &rebased.Release, planned.Release); err != nil {
		return nil, err
	}
	return &rebased, c.record.PutDescription(ctx, rebased.Description, description)
}
