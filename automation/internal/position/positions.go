package position

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Wave is one wave of a fleet.
type Wave struct {
	Name     string
	Clusters []Cluster
}

// Cluster is what the fleet file and the run record say of one cluster.
type Cluster struct {
	Name string
	// Syncs are the names of its syncs in the fleet file, which may not have been deployed yet.
	Syncs []string
	// Written is the release that was last written to it, with all its syncs. It is nil if there is none.
	Written *Release
	// Verified is the last release with which it was healthy, or zero.
	Verified desired.Release
}

// described is a cluster with its wave and its description, which is zero if nothing has been written to it.
type described struct {
	Cluster
	wave string
	description
}

// group is a Position, and what is needed to complete it.
type group struct {
	Position
	revision   desired.Revision
	source     source
	repository *repository
}

// Positions reports what each of some waves runs. The waves must be in the order of a rollout.
func (r Reader) Positions(ctx context.Context, waves []Wave) *Report {
	limited, cancel := r.withTimeout(ctx)
	defer cancel()
	var clusters []*described
	for _, wave := range waves {
		for _, c := range wave.Clusters {
			clusters = append(clusters, &described{Cluster: c, wave: wave.Name})
		}
	}
	await.Each(clusters, maxConcurrentReads, func(_ int, c *described) {
		if c.Written != nil {
			c.description = r.describe(ctx, limited, c.Name, *c.Written)
		}
	})

	repositories := r.newRepositories()
	groups := groupByPosition(clusters, repositories)
	var before, current []*group // the groups of one sync in two successive waves
	for _, g := range groups {
		switch {
		case len(current) == 0 || current[0].Sync != g.Sync:
			before, current = nil, nil
		case current[0].Wave != g.Wave:
			before, current = current, nil
		}
		current = append(current, g)
		if g.repository != nil {
			previous := before
			g.repository.queue = append(g.repository.queue, func(ctx context.Context) { g.measure(ctx, previous) })
		}
	}
	repositories.read(limited)

	report := &Report{Syncs: []Position{}, Flux: groupVersions(clusters, fluxVersions), Charts: groupVersions(clusters, chartVersions)}
	for _, g := range groups {
		report.Syncs = append(report.Syncs, g.Position)
	}
	return report
}

// groupByPosition returns the positions in the order of a Report, with what the run record alone says of each.
func groupByPosition(clusters []*described, repositories *repositories) []*group {
	type key struct {
		sync, wave, source, follows, hash string
		state                             State
	}
	var groups []*group
	byKey := map[key]*group{}
	for _, c := range clusters {
		for _, name := range c.syncNames() {
			g := c.groupOf(name)
			k := key{sync: name, wave: c.wave, source: g.URL, follows: g.Follows, hash: g.revision.Hash, state: g.State}
			if g.revision.Hash != "" {
				g.repository = repositories.at(g.source)
				k.source = g.revision.Source
			}
			if byKey[k] == nil {
				byKey[k] = g
				groups = append(groups, g)
			}
			byKey[k].Clusters = append(byKey[k].Clusters, c.Name)
			if byKey[k].revision.Commit.IsZero() {
				byKey[k].revision.Commit = g.revision.Commit
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return strings.Compare(a.Sync, b.Sync) })
	return groups
}

// syncNames returns the syncs that the cluster has or should have.
func (c *described) syncNames() []string {
	names := slices.Concat(c.Syncs, sortedKeys(c.syncs))
	if c.Written != nil {
		names = append(names, sortedKeys(c.Written.Revisions)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// groupOf returns the position of one of the cluster's syncs, without any cluster.
func (c *described) groupOf(syncName string) *group {
	g := &group{Position: Position{Sync: line(syncName), Wave: line(c.wave), State: NotDeployed}}
	if c.Written == nil {
		return g
	}
	sync, isDescribed := c.syncs[syncName]
	g.revision = c.Written.Revisions[syncName]
	switch {
	case g.revision.Hash == "" && isDescribed && !pin.Pinnable(sync):
		g.State = Following
	case g.revision.Hash == "":
		return g
	case g.revision.Hash == c.Verified.Revisions[syncName].Hash:
		g.State = Verified
	default:
		g.State = Unverified
	}
	g.source = c.sourceOf(syncName, g.revision)
	g.URL = g.source.shownURL()
	g.Follows = line(follows(sync))
	return g
}

// measure completes a position that has a revision. previous are the positions of the wave before. They may be
// measured at the same time, so it reads only the fields that measuring leaves alone.
func (g *group) measure(ctx context.Context, previous []*group) {
	commit, err := g.repository.commit(ctx, g.revision)
	g.Commit = &commit
	g.note(err)

	if g.Follows != "" || g.source.err != nil {
		g.Latest = new(g.distanceToLatest(ctx))
	}

	type revisionKey struct{ source, hash string }
	compared := map[revisionKey]bool{}
	for _, other := range previous {
		key := revisionKey{other.revision.Source, other.revision.Hash}
		switch {
		case other.revision.Hash == "", compared[key]:
		case other.revision.Source != g.revision.Source:
			g.Previous = append(g.Previous, Distance{Name: other.Wave, Revision: line(other.revision.Hash), Relation: Unrelated})
		default:
			g.Previous = append(g.Previous, g.distanceTo(ctx, other.Wave, other.revision.Hash))
		}
		compared[key] = true
	}
	if len(previous) > 0 && len(g.Previous) == 0 {
		g.Previous = []Distance{{Name: previous[0].Wave, Relation: Unknown}}
		g.Notes = append(g.Notes, "wave "+previous[0].Wave+" has no pinned revision to compare with")
	}
}

func (g *group) distanceToLatest(ctx context.Context) Distance {
	latest, err := g.repository.latest(ctx, g.source)
	if err != nil {
		g.note(err)
		_, name, _ := strings.Cut(g.Follows, " ")
		return Distance{Name: cmp.Or(name, "its source"), Relation: Unknown}
	}
	return g.distanceTo(ctx, latest.name, latest.hash)
}

// distanceTo compares the position's revision with another of the same repository.
func (g *group) distanceTo(ctx context.Context, name, hash string) Distance {
	own := g.revision.Hash
	d := Distance{Name: line(name), Revision: line(hash), Relation: Different}
	switch {
	case !pin.IsCommit(own) && own == hash:
		d.Relation = Same
		return d
	case !pin.IsCommit(own):
		return d
	case own == hash:
		return d.withCounts(0, 0)
	}
	behind, ahead, err := g.repository.compare(ctx, own, hash, 0)
	if err != nil {
		g.note(err)
		return d
	}
	return d.withCounts(behind.Total, ahead.Total)
}

func (d Distance) withCounts(behind, ahead int) Distance {
	d.Behind = &behind
	d.Ahead = &ahead
	switch {
	case behind > 0 && ahead > 0:
		d.Relation = Diverged
	case behind > 0:
		d.Relation = Behind
	case ahead > 0:
		d.Relation = Ahead
	default:
		d.Relation = Same
	}
	return d
}

// note adds the reason for an error to the notes, once. It ignores nil.
func (g *group) note(err error) {
	if err == nil {
		return
	}
	if reason := g.repository.reason(err); !slices.Contains(g.Notes, reason) {
		g.Notes = append(g.Notes, reason)
	}
}
