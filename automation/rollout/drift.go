package rollout

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Drift is how one cluster differs from the release that was last rolled out to it.
type Drift struct {
	// Cluster is its name.
	Cluster string `json:"cluster"`
	// Changes are those that would restore it, in the form of a PlannedCluster's diffs.
	Changes []string `json:"changes,omitempty"`
	// Error says why the cluster could not be compared.
	Error string `json:"error,omitempty"`
}

// ClusterDrift is Drift for one cluster. It returns what it could not check, instead of reporting it to Options.OnEvent.
func (d *Driver) ClusterDrift(ctx context.Context, cluster string) (drift Drift, unchecked []string, err error) {
	d, err = d.withKnownLists(ctx)
	if err != nil {
		return Drift{}, nil, err
	}
	known, err := d.deployedCluster(ctx, cluster)
	if err != nil {
		return Drift{}, nil, err
	}
	w := d.newWorkspace()
	defer w.Close()
	found, err := d.previewer.Drift(ctx, map[string]rulebook.Cluster{cluster: known}, d.newSources(), w, func(_, note string) {
		unchecked = append(unchecked, note)
	})
	if len(found) == 0 {
		return Drift{Cluster: cluster}, unchecked, err
	}
	return Drift(found[0]), unchecked, err
}

// Drift returns the clusters that were changed by hand, or could not be compared. It changes nothing. Whatever this
// machine is not expected to be able to check is reported to Options.OnEvent as unchecked.
func (d *Driver) Drift(ctx context.Context) ([]Drift, error) {
	d, known, err := d.withKnownClusters(ctx)
	if err != nil {
		return nil, err
	}
	w := d.newWorkspace()
	defer w.Close()
	found, err := d.previewer.Drift(ctx, known, d.newSources(), w, func(name, note string) {
		d.notifier.Progress(notify.Event{Cluster: name, Message: note})
	})
	drifts := []Drift{}
	for _, drift := range found {
		drifts = append(drifts, Drift(drift))
	}
	return drifts, err
}
