// Package rulebook decides what a run does next, as a pure function of its frozen plan, its events
// and the time. Its types are the stored format of the run record: fields may be added, but a JSON
// name or a stored value must never change or be removed.
package rulebook

import (
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/freeze"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

type (
	// Plan is what a run will do.
	Plan = runplan.Plan
	// Wave is one wave of a plan.
	Wave = runplan.Wave
	// Safeguards are the approval, soak and gates of a wave.
	Safeguards = runplan.Safeguards
	// Target is a cluster, and the release that it is to run.
	Target = deployed.Target
	// Freeze keeps rollouts from starting on some clusters.
	Freeze = freeze.Freeze
	// Cluster is what the record holds about a cluster, as far as it concerns one scope.
	Cluster = deployed.Cluster
)
