package state

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
)

// Clusters returns a copy of what the run record holds of each cluster that has been rolled out to.
func Clusters(ctx context.Context, r *record.Record) (map[string]rulebook.Cluster, error) {
	known := map[string]rulebook.Cluster{}
	err := r.Read(ctx, func(s *rulebook.State) {
		for name := range s.Clusters {
			known[name] = s.Known(name)
		}
	})
	return known, err
}
