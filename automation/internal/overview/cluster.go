package overview

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/report"
	"github.com/fluxfleet/fluxfleet/internal/commitpage"
)

// Cluster is one cluster in detail.
type Cluster struct {
	// Status has the result of its latest health check.
	Status report.ClusterStatus `json:"status"`
	// Version is that of the fleet's status.
	Version string            `json:"version"`
	Labels  map[string]string `json:"labels,omitempty"`
	Frozen  bool              `json:"frozen,omitempty"`
	// Deployed says that a run has written to it, and Touched when a run or a suspension last affected it.
	Deployed bool      `json:"deployed"`
	Touched  time.Time `json:"touched,omitzero"`
	// FluxVersion is the version that a run last installed. It is empty if fluxfleet does not choose the version.
	FluxVersion string `json:"fluxVersion,omitempty"`
	// Syncs each have one cell, for this cluster alone.
	Syncs []Sync `json:"syncs"`
	// Pins are sorted by name.
	Pins []Pin `json:"pins,omitempty"`
}

// Pin is the revision at which a run holds a nested source, a chart or a value.
type Pin struct {
	Name string `json:"name"`
	// Sync is empty for a value of the whole cluster.
	Sync string `json:"sync,omitempty"`
	// Follows is what Flux would follow without the pin.
	Follows string `json:"follows"`
	// Revision is a version, or a short commit or digest. URL is a commit's page on its Git host.
	Revision string `json:"revision"`
	URL      string `json:"url,omitempty"`
}

// Cluster returns one cluster, with checks as for Status. It is nil if neither the fleet nor the record has it.
func (r Reader) Cluster(ctx context.Context, name string, checks map[string]Check) (cluster *Cluster, err error) {
	urls := r.gitURLs(ctx)
	err = r.Record.Read(ctx, func(s *rulebook.State) {
		b := r.newBuilder(s, checks, urls)
		status := b.clusters[name]
		if status == nil {
			return
		}
		written := b.known[name].LastWritten()
		cluster = &Cluster{
			Status: *status, Version: b.status.Version, Labels: r.Fleet.Clusters[name].Labels, Frozen: b.isFrozen(name), FluxVersion: written.FluxVersion,
			Syncs: b.syncs([]fleet.Members{{Wave: fleet.Wave{Name: status.Wave}, Clusters: []string{name}}}),
		}
		if entry := s.Clusters[name]; entry != nil {
			cluster.Deployed = b.known[name].Target != nil
			cluster.Touched = entry.Touched
		}
		for _, pinName := range slices.Sorted(maps.Keys(written.Pins)) {
			pinned := written.Pins[pinName]
			cluster.Pins = append(cluster.Pins, Pin{
				Name: pinName, Sync: pinned.Sync, Follows: pinned.Follows, Revision: pin.Describe(pinned), URL: commitpage.URL(pinned.URL, pinned.Hash),
			})
		}
	})
	return cluster, err
}
