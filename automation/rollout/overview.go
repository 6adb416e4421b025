package rollout

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Overview lets the package portal describe the fleet. It is of no use to other callers. The reader caches the outputs of the
// stacks that its health checks read, so take a new one for each round of checks.
func (d *Driver) Overview() overview.Reader {
	sources := d.newSources()
	inspect := func(ctx context.Context, known rulebook.Cluster, withTree bool) releases.Inspection {
		return d.deployer.Inspect(ctx, known, sources, deploy.RoutineReconcile, withTree)
	}
	return overview.Reader{Fleet: d.fleet, Record: d.shared.record, Releases: d.planner.Releases, Inspect: inspect, URLCache: &d.shared.gitURLs}
}
