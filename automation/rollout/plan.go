package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// ErrChecks is matched when a pre-check fails. Nothing has been changed.
var ErrChecks = errors.New("the pre-checks failed")

// Plan is what a rollout would do. It holds no secret.
type Plan struct {
	// Waves are in order.
	Waves []PlannedWave `json:"waves"`
}

// PlannedWave is one wave of a Plan.
type PlannedWave struct {
	// Name is the wave's name.
	Name string `json:"name"`
	// Concurrency is how many clusters start at once, within the failure budget.
	Concurrency int `json:"concurrency"`
	// Approval says that the run waits for a person before it.
	Approval bool `json:"approval"`
	// Clusters are in order.
	Clusters []PlannedCluster `json:"clusters"`
}

// PlannedCluster is what would change on one cluster. Each line of a diff begins with + for a new
// object, - for one that goes, or ~ for one whose changed fields follow.
type PlannedCluster struct {
	// Name is the cluster's name.
	Name string `json:"name"`
	// Revisions are what it would run, by sync.
	Revisions map[string]string `json:"revisions"`
	// Changes name each part of the cluster's release that would change. Without any, a healthy cluster
	// is not written to, unless its step finds a change in what Notes name as not predicted.
	Changes []string `json:"changes,omitempty"`
	// Resources is the diff of fluxfleet's own resources, and Workloads that of what Flux applies.
	Resources []string `json:"resources,omitempty"`
	Workloads []string `json:"workloads,omitempty"`
	// Failures are the pre-checks that failed.
	Failures []string `json:"failures,omitempty"`
	// Notes say what is unchecked or not predicted, such as nested sources that the run cannot pin.
	Notes []string `json:"notes,omitempty"`
}

// Group is the clusters of a wave that would change alike.
type Group struct {
	// Clusters are their names.
	Clusters []string
	// Diff is their lines: failures after !, changes after *, then resources and workloads, then notes after #.
	Diff string
}

// Groups returns the wave's clusters with each diff once.
func (w PlannedWave) Groups() (groups []Group) {
	index := map[string]int{}
	for _, c := range w.Clusters {
		diff := strings.Join(slices.Concat(prefixed("! ", c.Failures), prefixed("* changes ", c.Changes), c.Resources, c.Workloads, prefixed("# ", c.Notes)), "\n")
		if _, seen := index[diff]; !seen {
			index[diff], groups = len(groups), append(groups, Group{Diff: diff})
		}
		groups[index[diff]].Clusters = append(groups[index[diff]].Clusters, c.Name)
	}
	return groups
}

func prefixed(prefix string, lines []string) (all []string) {
	for _, line := range lines {
		all = append(all, prefix+line)
	}
	return all
}

// Plan says what Rollout would change, and changes nothing. For an unfinished run that is its frozen
// plan. If a pre-check fails, the plan comes with an error that matches ErrChecks.
func (d *Driver) Plan(ctx context.Context, request Request) (*Plan, error) {
	checkouts := &pin.Checkouts{Env: d.env}
	defer checkouts.Close()
	run, err := d.prepare(ctx, request, checkouts)
	if err != nil {
		return nil, err
	}
	if run.unfinished {
		if err := d.migrateAll(ctx, run); err != nil {
			return nil, err
		}
	}
	return (&inspector{Driver: d, checkouts: checkouts, withDiffs: true}).inspect(ctx, run)
}

// failures names each failure once, with the clusters that have it.
func (p *Plan) failures() error {
	failures := p.grouped(func(c PlannedCluster) []string { return c.Failures })
	if len(failures) == 0 {
		return nil
	}
	return withLines(ErrChecks, failures)
}

// withLines returns an error that matches a cause, and prints some lines below it.
func withLines(cause error, lines []string) error {
	errs := []error{cause}
	for _, line := range lines {
		errs = append(errs, errors.New(line))
	}
	return errors.Join(errs...)
}

// notes names each note once, with the clusters that have it.
func (p *Plan) notes() []string {
	return p.grouped(func(c PlannedCluster) []string { return c.Notes })
}

func (p *Plan) grouped(linesOf func(PlannedCluster) []string) []string {
	clusters := map[string][]string{}
	for _, wave := range p.Waves {
		for _, c := range wave.Clusters {
			for _, line := range linesOf(c) {
				clusters[line] = append(clusters[line], c.Name)
			}
		}
	}
	return byLine(clusters)
}

// byLine returns each line in order, after the first few of its clusters.
func byLine(clusters map[string][]string) (lines []string) {
	const mostNamed = 3
	for _, line := range slices.Sorted(maps.Keys(clusters)) {
		names := clusters[line]
		if len(names) > mostNamed {
			names = append(names[:mostNamed:mostNamed], fmt.Sprintf("and %d more", len(names)-mostNamed))
		}
		lines = append(lines, fmt.Sprintf("cluster %s: %s", strings.Join(names, ", "), line))
	}
	return lines
}

func hashes(target *rulebook.Target) map[string]string {
	bySync := map[string]string{}
	for sync, revision := range target.Revisions {
		bySync[sync] = revision.Hash
	}
	return bySync
}
