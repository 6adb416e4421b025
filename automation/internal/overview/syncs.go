package overview

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/position"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Sync is where one sync is in each wave.
type Sync struct {
	Name string `json:"name"`
	// Waves has one entry for each wave of the overview.
	Waves []Cell `json:"waves"`
}

// Cell is one sync in one wave. It is empty if none of the wave's clusters has the sync.
type Cell struct {
	Wave string `json:"wave"`
	// Running groups the clusters by what they run, the largest group first.
	Running []Deployment `json:"running,omitempty"`
	// Arriving is what open runs have yet to bring, the oldest run first.
	Arriving []Arrival `json:"arriving,omitempty"`
}

// Deployment is what some clusters run of a sync.
type Deployment struct {
	State    DeploymentState `json:"state"`
	Clusters int             `json:"clusters"`
	// Commit is zero if the sync is not deployed, or if it follows its source and has not been seen yet.
	Commit position.Commit `json:"commit,omitzero"`
}

// DeploymentState says how sure a Deployment is. Later releases may add states.
type DeploymentState string

// The states of a deployment.
const (
	// Verified means that the clusters run the commit, and have been healthy with it.
	Verified DeploymentState = "verified"
	// Unverified means that they run it, and that no run has found them healthy with it.
	Unverified DeploymentState = "unverified"
	// Unconfirmed means that a write of it has begun, and that what they run has not been seen since.
	Unconfirmed DeploymentState = "unconfirmed"
	// Following means that no run pins the sync.
	Following DeploymentState = "following"
	// NotDeployed means that no run has written the sync to them.
	NotDeployed DeploymentState = "not-deployed"
)

// Arrival is a change to a sync that an open run has yet to finish on some clusters.
type Arrival struct {
	Run      string `json:"run"`
	Clusters int    `json:"clusters"`
	// IsNext says that the run has reached their wave.
	IsNext bool `json:"next,omitempty"`
	// Removes says that the sync is being removed.
	Removes bool `json:"removes,omitempty"`
	// Commit is zero if the revision stays, and only the sync's settings, values or pins change.
	Commit position.Commit `json:"commit,omitzero"`
}

func (b *builder) syncs(waves []fleet.Members) []Sync {
	rows := map[string][]Cell{}
	cellOf := func(sync string, wave int) *Cell {
		if rows[sync] == nil {
			for _, members := range waves {
				rows[sync] = append(rows[sync], Cell{Wave: members.Name})
			}
		}
		return &rows[sync][wave]
	}
	open := b.state.Open()
	for index, wave := range waves {
		for _, name := range wave.Clusters {
			for _, sync := range b.syncsOf(name) {
				cellOf(sync, index).addRunning(b.deployment(name, sync))
			}
			for _, run := range open {
				for sync, arrival := range b.arrivals(run, name) {
					cellOf(sync, index).addArriving(arrival)
				}
			}
		}
	}

	syncs := []Sync{}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		for _, cell := range rows[name] {
			slices.SortStableFunc(cell.Running, func(a, b Deployment) int { return b.Clusters - a.Clusters })
		}
		syncs = append(syncs, Sync{Name: name, Waves: rows[name]})
	}
	return syncs
}

// syncsOf returns the syncs that a cluster has or should have.
func (b *builder) syncsOf(cluster string) []string {
	written := b.known[cluster].LastWritten()
	names := slices.Collect(maps.Keys(b.fleet.Clusters[cluster].Syncs))
	names = slices.AppendSeq(names, maps.Keys(written.Syncs))
	return desired.NewScope(slices.AppendSeq(names, maps.Keys(written.Revisions))...)
}

func (b *builder) deployment(cluster, sync string) Deployment {
	known := b.known[cluster]
	written, running := known.LastWritten().Revisions[sync].Hash, b.clusters[cluster].Revisions[sync]
	_, isWritten := known.LastWritten().Syncs[sync]
	deployment := Deployment{Clusters: 1, Commit: b.commits.describe(cmp.Or(running, written))}
	switch {
	case written == "" && (isWritten || running != ""):
		deployment.State = Following
	case written == "":
		deployment.State = NotDeployed
	case running == "":
		deployment.State = Unconfirmed
	case running == known.Verified.ReleaseOrZero().Revisions[sync].Hash:
		deployment.State = Verified
	default:
		deployment.State = Unverified
	}
	return deployment
}

// arrivals returns what a run has yet to bring to a cluster, by sync.
func (b *builder) arrivals(run *rulebook.Run, cluster string) map[string]Arrival {
	step := run.Steps[cluster]
	isAhead := step != nil && (step.State == rulebook.Pending || step.State == rulebook.Updating)
	if !isAhead || b.known[cluster].Suspended {
		return nil
	}
	arrivals := map[string]Arrival{}
	target, known := run.Target(cluster), b.state.Known(cluster, run.Plan.Scope)
	changed := slices.Concat(target.ChangedPieces(known.Target), target.ChangedPieces(known.Verified))
	for _, difference := range known.Changes(target.Release) {
		if difference.Part == desired.SettingsPart { // this includes the syncs that only inherit a new value
			changed = append(changed, difference.Name)
		}
	}
	for _, sync := range changed {
		if sync == desired.Shared || sync == "" {
			continue
		}
		_, stays := target.Syncs[sync]
		arrival := Arrival{Run: strconv.Itoa(run.Number), Clusters: 1, IsNext: step.Wave == run.Wave, Removes: !stays && !target.IsFirstFormat()}
		if hash := target.Revisions[sync].Hash; hash != b.clusters[cluster].Revisions[sync] {
			arrival.Commit = b.commits.describe(hash)
		}
		arrivals[sync] = arrival
	}
	return arrivals
}

func (c *Cell) addRunning(added Deployment) {
	for i, d := range c.Running {
		if d.State == added.State && d.Commit.Revision == added.Commit.Revision {
			c.Running[i].Clusters++
			return
		}
	}
	c.Running = append(c.Running, added)
}

func (c *Cell) addArriving(added Arrival) {
	for i, a := range c.Arriving {
		if a.Run == added.Run && a.IsNext == added.IsNext && a.Removes == added.Removes && a.Commit.Revision == added.Commit.Revision {
			c.Arriving[i].Clusters++
			return
		}
	}
	c.Arriving = append(c.Arriving, added)
}
