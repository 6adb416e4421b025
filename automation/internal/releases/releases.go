// Package releases connects the releases in the run record with the descriptions that they were made from. It
// loads and resolves those descriptions, computes a release's digests, and migrates releases from the record's
// first format. The planner, the preview and the deploy step all use it, so they agree on what a release writes.
package releases

import (
	"cmp"
	"context"

	"k8s.io/utils/lru"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// cacheSize is how many trees, descriptions and digests of rendered Flux installs are cached. Most clusters of a fleet share a tree
// and an install, and a cluster's description is read a few times in a row.
const cacheSize = 64

// Catalog gives access to the releases of one fleet. It is safe for concurrent use.
type Catalog struct {
	fleet  *fleet.Fleet
	record *record.Record
	// extraOutputs is nil if the driver has no rollout.Extra.
	extraOutputs *[]string
	// renderedInstalls caches the digests of rendered flux stacks, by Release.ControllersKey.
	renderedInstalls *lru.Cache
	// trees and descriptions cache what the record holds, by its keys.
	trees, descriptions *lru.Cache
}

// NewCatalog returns the catalog of a fleet. extraOutputs names the outputs of the driver's rollout.Extra, and is
// nil if it has none.
func NewCatalog(f *fleet.Fleet, r *record.Record, extraOutputs *[]string) *Catalog {
	return &Catalog{
		fleet: f, record: r, extraOutputs: extraOutputs, renderedInstalls: lru.New(cacheSize), trees: lru.New(cacheSize),
		descriptions: lru.New(cacheSize),
	}
}

// WithFleet returns the catalog for a newer description of the same fleet. The two share their cache.
func (c *Catalog) WithFleet(f *fleet.Fleet) *Catalog {
	reloaded := *c
	reloaded.fleet = f
	return &reloaded
}

// Resolve returns a target's description as its release writes it, with every reference read.
func (c *Catalog) Resolve(ctx context.Context, target *rulebook.Target, sources stacks.Sources) (*Resolved, error) {
	return c.resolve(ctx, target, sources, stacks.Cluster.Resolve)
}

// ResolveAccess is Resolve for a caller that writes nothing, and so can do without the cluster's secrets.
func (c *Catalog) ResolveAccess(ctx context.Context, target *rulebook.Target, sources stacks.Sources) (*Resolved, error) {
	return c.resolve(ctx, target, sources, stacks.Cluster.ResolveAccess)
}

type resolveFunc func(stacks.Cluster, context.Context, string, stacks.Sources) (*stacks.Resolved, error)

func (c *Catalog) resolve(ctx context.Context, target *rulebook.Target, sources stacks.Sources, resolve resolveFunc) (*Resolved, error) {
	description, err := c.Description(ctx, target)
	if err != nil {
		return nil, err
	}
	tree, err := c.Tree(ctx, target.Release)
	if err != nil {
		return nil, err
	}
	resolved, err := resolve(AsWritten(c.withExtraOutputs(description, target.Cluster), target.Release, tree), ctx, target.Cluster, sources)
	if err != nil {
		return nil, err
	}
	return &Resolved{Resolved: resolved, Target: target, Tree: tree}, nil
}

// ResolveWritten returns the descriptions of the releases that may have written what a cluster runs: the one
// that was last written and, if that differs, the last healthy one.
func (c *Catalog) ResolveWritten(ctx context.Context, known rulebook.Cluster, sources stacks.Sources) ([]*stacks.Resolved, error) {
	var all []*stacks.Resolved
	for _, target := range known.Written() {
		r, err := c.ResolveAccess(ctx, target, sources)
		if err != nil {
			return nil, err
		}
		all = append(all, r.Resolved)
	}
	return all, nil
}

// DescribeWritten is ResolveWritten for a caller that only needs the names of the resources. It reads no reference.
func (c *Catalog) DescribeWritten(ctx context.Context, known rulebook.Cluster) ([]*stacks.Resolved, error) {
	withoutReading := func(description stacks.Cluster, _ context.Context, name string, _ stacks.Sources) (*stacks.Resolved, error) {
		return description.Unresolved(name, c.fleet.Dir), nil
	}
	var all []*stacks.Resolved
	for _, target := range known.Written() {
		r, err := c.resolve(ctx, target, stacks.Sources{}, withoutReading)
		if err != nil {
			return nil, err
		}
		all = append(all, r.Resolved)
	}
	return all, nil
}

// AsWritten returns a frozen description as a release writes it: with its Flux version, its sources pinned, and the
// patches of its tree.
func AsWritten(frozen stacks.Cluster, release desired.Release, tree pin.Tree) stacks.Cluster {
	return tree.Apply(pin.Apply(WithInstall(frozen, release), release.Revisions))
}

// WithInstall returns a description with the Flux version and the flux.force that its release remembers.
func WithInstall(c stacks.Cluster, release desired.Release) stacks.Cluster {
	if InstallsVersion(c) {
		c.Flux.Version = cmp.Or(c.Flux.Version, release.FluxVersion, firstFormatFluxVersion)
	}
	if release.HandedOver && !c.Traits().CloudInstallsFlux {
		c.Flux.Force = true
	}
	return c
}

// InstallsVersion reports whether fluxfleet installs a numbered release of Flux on a cluster.
func InstallsVersion(c stacks.Cluster) bool {
	return c.Flux.Managed() && !c.Traits().CloudInstallsFlux && c.Flux.Manifests == ""
}

// SourcesFor returns the sources with which this process reads a cluster's references outside its deploy step.
// If the cluster is on a task queue, only that queue's workers need to have its secrets.
func SourcesFor(c stacks.Cluster, sources stacks.Sources) stacks.Sources {
	sources.AllowMissingSecrets = !ReachableLocally(c)
	return sources
}

// ReachableLocally reports whether this process is expected to reach a cluster outside its deploy step.
func ReachableLocally(c stacks.Cluster) bool { return c.TaskQueue == "" }

// Hashes returns the commit or digest of each sync that a target pins.
func Hashes(target *rulebook.Target) map[string]string {
	bySync := map[string]string{}
	for name, revision := range target.Revisions {
		bySync[name] = revision.Hash
	}
	return bySync
}

// Pins returns the commit, digest or version of each of a release's pins, by its name. It is nil if there are none.
func Pins(release desired.Release) map[string]string {
	byName := map[string]string{}
	for name, pinned := range release.Pins {
		byName[name] = pinned.Hash
	}
	return NilIfEmpty(byName)
}
