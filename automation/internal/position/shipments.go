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

// MaxCommits is the most commits that a List holds.
const MaxCommits = 20

// Move is what a run would write to one cluster.
type Move struct {
	Cluster string
	// Running holds the release that was last written to the cluster. After a write that was not verified, the cluster
	// may still run its last healthy release, so it holds that too. It is empty if nothing has been written.
	Running []desired.Release
	// Planned is the run's release. A sync or a pin that it lacks is taken to stay as it is.
	Planned Release
}

// Approval is what the approval of one wave of a run would ship.
type Approval struct {
	// Run is the run's ID, and Wave the wave's name.
	Run  string `json:"run"`
	Wave string `json:"wave"`
	// Shipments is empty if the run moves no revision in this wave.
	Shipments []Shipment `json:"shipments"`
}

// Shipment is the move of a sync, a nested source or a chart from one revision to another, on some clusters.
type Shipment struct {
	// Sync is the sync's name. It is empty for a value of the whole cluster.
	Sync string `json:"sync,omitempty"`
	// Pin is the nested object or the value as a plan names it. It is empty for the sync's own source.
	Pin string `json:"pin,omitempty"`
	// Clusters are the names of the clusters that make this move.
	Clusters []string `json:"clusters"`
	// From and To are commits, digests or versions. From is empty if the clusters have none yet.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
	// FromTag and ToTag are the tags that led to the revisions of a nested source, if any did.
	FromTag string `json:"fromTag,omitempty"`
	ToTag   string `json:"toTag,omitempty"`
	// Target describes To, unless that is a chart or a nested OCI artifact.
	Target *Commit `json:"target,omitempty"`
	// Ships are the commits that only To has, and TakesBack those that only From has. Both are nil unless From and To
	// are commits of one Git repository, whose history could be read.
	Ships     *List `json:"ships,omitempty"`
	TakesBack *List `json:"takesBack,omitempty"`
	// Note says why a move between two commits has no lists, or why Target has only its revision.
	Note string `json:"note,omitempty"`
}

// List is the newest of some commits.
type List struct {
	// Commits holds at most MaxCommits, newest first.
	Commits []Commit `json:"commits"`
	// Total counts them all, as `git rev-list --count` does.
	Total int `json:"total"`
}

// shipment is a Shipment, and what is needed to complete it.
type shipment struct {
	Shipment
	from, to desired.Revision
}

// Shipments returns what some moves would change, sorted by sync and then by pin.
func (r Reader) Shipments(ctx context.Context, moves []Move) []Shipment {
	limited, cancel := r.withTimeout(ctx)
	defer cancel()
	descriptions := make([]description, len(moves))
	await.Each(moves, maxConcurrentReads, func(n int, move Move) {
		descriptions[n] = r.describe(ctx, limited, move.Cluster, move.Planned)
	})

	g := &shipmentGroups{repositories: r.newRepositories(), byKey: map[shipmentKey]*shipment{}}
	for n, move := range moves {
		g.addMove(move, &descriptions[n])
	}
	g.repositories.read(limited)

	all := []Shipment{}
	for _, s := range g.all {
		all = append(all, s.Shipment)
	}
	slices.SortStableFunc(all, func(a, b Shipment) int {
		return cmp.Or(strings.Compare(a.Sync, b.Sync), strings.Compare(a.Pin, b.Pin))
	})
	return all
}

// shipmentGroups collects the clusters that make the same move.
type shipmentGroups struct {
	repositories *repositories
	all          []*shipment
	byKey        map[shipmentKey]*shipment
}

type shipmentKey struct{ sync, pin, from, to string }

func (g *shipmentGroups) addMove(move Move, d *description) {
	running := move.Running
	if len(running) == 0 {
		running = []desired.Release{{}}
	}
	for _, release := range running {
		for name, to := range move.Planned.Revisions {
			from := desired.Pin{Revision: release.Revisions[name]}
			g.add(move.Cluster, "", from, desired.Pin{Revision: to, Sync: name}, new(d.sourceOf(name, to)))
		}
		for name, to := range move.Planned.Pins {
			var history *source
			if pin.IsCommit(to.Hash) {
				history = new(d.sourceOfPin(to))
			}
			g.add(move.Cluster, name, release.Pins[name], to, history)
		}
	}
}

// add adds a cluster to the shipment between two revisions, if they differ. Their source is nil if it is not read.
func (g *shipmentGroups) add(clusterName, pinName string, from, to desired.Pin, in *source) {
	if from.ID() == to.ID() {
		return
	}
	key := shipmentKey{to.Sync, pinName, from.ID(), to.ID()}
	s, exists := g.byKey[key]
	if !exists {
		s = &shipment{from: from.Revision, to: to.Revision, Shipment: Shipment{
			Sync: line(to.Sync), Pin: line(pinName), From: line(from.Hash), To: line(to.Hash), FromTag: tagOf(from), ToTag: tagOf(to),
		}}
		g.byKey[key] = s
		g.all = append(g.all, s)
	}
	if len(s.Clusters) == 0 || s.Clusters[len(s.Clusters)-1] != clusterName {
		s.Clusters = append(s.Clusters, clusterName)
	}
	if in == nil {
		return
	}
	repository := g.repositories.at(*in)
	if !exists {
		repository.queue = append(repository.queue, func(ctx context.Context) { s.list(ctx, repository) })
	}
}

func tagOf(p desired.Pin) string {
	if p.Version == p.Hash { // it is a chart
		return ""
	}
	return line(p.Version)
}

// list completes a shipment from its repository.
func (s *shipment) list(ctx context.Context, r *repository) {
	target, err := r.commit(ctx, s.to)
	s.Target = &target
	switch {
	case err != nil:
		s.Note = r.reason(err)
	case s.from.Hash == "":
	case s.from.Source != s.to.Source:
		s.Note = "the two revisions come from different repositories"
	case pin.IsCommit(s.to.Hash):
		s.Ships, s.TakesBack, err = r.compare(ctx, s.from.Hash, s.to.Hash, MaxCommits)
		if err != nil {
			s.Note = r.reason(err)
		}
	}
}
