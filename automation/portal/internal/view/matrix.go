package view

import (
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// maxDeploymentsShown is how many different revisions a cell of the matrix shows.
const maxDeploymentsShown = 4

// SyncRow is one sync across the waves.
type SyncRow struct {
	Name  string
	Cells []Cell
}

// Cell is one sync in one wave.
type Cell struct {
	Wave     string
	Running  []Deployment
	Arriving []Arrival
	// More counts the revisions that are not shown.
	More int
}

// Deployment is a revision that some clusters run, or the lack of one.
type Deployment struct {
	Commit rollout.Commit
	// Clusters counts them. Of is the number that have the sync, if these are not all of them.
	Clusters, Of int
	// Doubts are the states other than Verified that some of them are in.
	Doubts []overview.Deployment
	// Distance says how far the revision is from its branch, if it is known to differ.
	Distance string
}

// Arrival is a change that a run has yet to bring.
type Arrival struct {
	overview.Arrival
	// State is a run's state, and Standing says in a few words what keeps the change from this wave.
	State    rollout.RunState
	Standing string
}

// newSyncRows returns the matrix. positions, which may be nil or out of date, only add to what the record says of a revision.
func newSyncRows(fleet *overview.Overview, positions *rollout.Positions) []SyncRow {
	type key struct{ sync, wave, revision string }
	found := map[key]rollout.Position{}
	if positions != nil {
		for _, position := range positions.Syncs {
			if position.Commit != nil {
				found[key{position.Sync, position.Wave, position.Commit.Revision}] = position
			}
		}
	}
	var rows []SyncRow
	for _, sync := range fleet.Syncs {
		row := SyncRow{Name: sync.Name}
		for _, stored := range sync.Waves {
			cell := newCell(stored, fleet.Runs)
			for i, d := range cell.Running {
				cell.Running[i].complete(found[key{sync.Name, stored.Wave, d.Commit.Revision}])
			}
			row.Cells = append(row.Cells, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

func newCell(stored overview.Cell, runs []overview.Run) Cell {
	var all []Deployment
	total := 0
	for _, d := range stored.Running {
		index := slices.IndexFunc(all, func(listed Deployment) bool { return listed.Commit.Revision == d.Commit.Revision })
		if index < 0 {
			index = len(all)
			all = append(all, Deployment{Commit: d.Commit})
		}
		all[index].Clusters += d.Clusters
		total += d.Clusters
		if d.State != overview.Verified {
			all[index].Doubts = append(all[index].Doubts, d)
		}
	}
	shown := min(len(all), maxDeploymentsShown)
	cell := Cell{Wave: stored.Wave, Running: all[:shown], More: len(all) - shown}
	for i, d := range cell.Running {
		if d.Clusters < total {
			cell.Running[i].Of = total
		}
	}
	for _, a := range stored.Arriving {
		cell.Arriving = append(cell.Arriving, newArrival(a, runs))
	}
	return cell
}

func (d *Deployment) complete(position rollout.Position) {
	if position.Commit == nil {
		return
	}
	if d.Commit.Subject == "" || d.Commit.URL == "" {
		d.Commit = *position.Commit
	}
	if latest := position.Latest; latest != nil && latest.Revision != "" && latest.Revision != d.Commit.Revision {
		d.Distance = latest.String()
	}
}

func newArrival(stored overview.Arrival, runs []overview.Run) Arrival {
	arrival := Arrival{Arrival: stored}
	index := slices.IndexFunc(runs, func(run overview.Run) bool { return run.ID == stored.Run })
	switch {
	case index < 0:
	case !stored.IsNext:
		arrival.Standing = "after wave " + runs[index].Wave
	case runs[index].State == rollout.Interrupted:
		arrival.State = rollout.Running
		arrival.Standing = "starting"
	default:
		arrival.State = runs[index].State
		arrival.Standing = label(arrival.State)
	}
	return arrival
}
