package rollout

import "github.com/fluxfleet/fluxfleet/automation/internal/overview"

// Overview lets the package portal describe the fleet. It is of no use to other callers. The reader caches the outputs of the
// stacks that its health checks read, so take a new one for each round of checks.
func (d *Driver) Overview() overview.Reader {
	return overview.Reader{Fleet: d.fleet, Record: d.shared.record, Deployer: d.deployer, Sources: d.newSources(), URLCache: &d.shared.gitURLs}
}
