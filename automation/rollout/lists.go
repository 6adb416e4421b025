package rollout

import (
	"cmp"
	"context"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/executor"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
)

// The lists under a fleet's clustersFrom are read when a run is planned, and stored with it. Whatever goes on with a run
// or undoes one uses the stored lists, so a run does not change underway, and an unreadable list never blocks a rollback.

// Discover reads the lists under the fleet's clustersFrom, and returns a driver that plans and reports with those clusters.
// Without it, a driver reads the lists for each run that it plans. The two share their connections, as with Reload.
//
// If a list cannot be read or makes the fleet invalid, the error comes with a driver that has the latest run's clusters.
func (d *Driver) Discover(ctx context.Context) (*Driver, error) {
	discovered, err := d.readLists(ctx)
	if err == nil && d.fleet.HasLists() {
		err = discovered.fleet.Validate()
	}
	if err == nil {
		return discovered, nil
	}
	if recorded, recordErr := d.withRecordedLists(ctx, latestRun); recordErr == nil {
		return recorded, err
	}
	return d, err
}

// withCurrentLists returns a driver with the lists as they are now, or as Discover has read them.
func (d *Driver) withCurrentLists(ctx context.Context) (*Driver, error) {
	if d.isDiscovered {
		return d, nil
	}
	return d.readLists(ctx)
}

func (d *Driver) readLists(ctx context.Context) (*Driver, error) {
	if !d.fleet.HasLists() {
		return d, nil
	}
	f, err := d.fleet.Discover(ctx, d.newSources())
	if err != nil {
		return nil, err
	}
	discovered := d.withFleet(f)
	discovered.isDiscovered = true
	return discovered, nil
}

// withKnownLists returns a driver with the lists that Discover has read or, without that, with the latest run's.
func (d *Driver) withKnownLists(ctx context.Context) (*Driver, error) {
	if d.isDiscovered {
		return d, nil
	}
	return d.withRecordedLists(ctx, latestRun)
}

// withListsFor returns a driver with the lists of the open run that a request goes on with, or with the current ones.
func (d *Driver) withListsFor(ctx context.Context, request Request) (*Driver, error) {
	if !d.fleet.HasLists() {
		return d, nil
	}
	if request.Run != "" {
		return d.withRecordedLists(ctx, request.Run)
	}
	open, err := d.dispatcher.Advanceable(ctx, planner.Request(request))
	switch {
	case err != nil:
		return nil, err
	case open != nil:
		return d.withRecordedLists(ctx, strconv.Itoa(open.Number))
	default:
		return d.withCurrentLists(ctx)
	}
}

// latestRun stands for the ID of the latest run.
const latestRun = ""

// recordedLists is a driver with the lists that the record has under a hash.
type recordedLists struct {
	hash   string
	driver *Driver
}

// withRecordedLists returns a driver with the lists of a run or, if the record does not have that run, of the latest.
func (d *Driver) withRecordedLists(ctx context.Context, run string) (*Driver, error) {
	if !d.fleet.HasLists() {
		return d, nil
	}
	var hash string
	number, _ := strconv.Atoi(run) // there is no run 0
	err := d.shared.record.Read(ctx, func(s *rulebook.State) {
		if found := cmp.Or(s.Find(number), s.Latest()); found != nil {
			hash = found.Plan.Lists
		}
	})
	if err != nil {
		return nil, err
	}
	if cached := d.recorded.Load(); cached != nil && cached.hash == hash {
		return cached.driver, nil
	}

	lists, err := d.shared.record.Lists(ctx, hash)
	if err != nil {
		return nil, err
	}
	f, err := d.fleet.WithLists(lists)
	if err != nil {
		return nil, err
	}
	recorded := d.withFleet(f)
	d.recorded.Store(&recordedLists{hash: hash, driver: recorded})
	return recorded, nil
}

func (d *Driver) withFleet(f *fleet.Fleet) *Driver {
	return newDriver(f, d.options, d.shared, d.backend)
}

// workOf returns the pieces of a run with the lists of that run.
func (d *Driver) workOf(ctx context.Context, run int) (executor.Work, error) {
	ofRun, err := d.withRecordedLists(ctx, strconv.Itoa(run))
	if err != nil {
		return nil, err
	}
	return ofRun.runner.Work(), nil
}

// withKnownClusters is withCurrentLists for a fleet that must be valid. It also returns what the record holds of the clusters.
func (d *Driver) withKnownClusters(ctx context.Context) (*Driver, map[string]rulebook.Cluster, error) {
	d, err := d.withCurrentLists(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := d.fleet.Validate(); err != nil {
		return nil, nil, err
	}
	known, err := state.Clusters(ctx, d.shared.record)
	return d, known, err
}
