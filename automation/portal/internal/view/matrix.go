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

// Deployment is what some clusters run.
type Deployment struct {
	overview.Deployment
	// Of is the number of clusters that have the sync, if these are not all of them.
	Of int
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
	shown := min(len(stored.Running), maxDeploymentsShown)
	cell := Cell{Wave: stored.Wave, More: len(stored.Running) - shown}
	total := 0
	for _, d := range stored.Running {
		total += d.Clusters
	}
	for _, d := range stored.Running[:shown] {
		deployment := Deployment{Deployment: d}
		if d.Clusters < total {
			deployment.Of = total
		}
		cell.Running = append(cell.Running, deployment)
	}
	for _, a := range stored.Arriving {
		cell.Arriving = append(cell.Arriving, newArrival(a, stored.Wave, runs))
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

func newArrival(stored overview.Arrival, wave string, runs []overview.Run) Arrival {
	arrival := Arrival{Arrival: stored}
	index := slices.IndexFunc(runs, func(run overview.Run) bool { return run.ID == stored.Run })
	switch {
	case index < 0:
	case runs[index].Wave != wave:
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
