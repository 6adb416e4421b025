package state

import (
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// ExtraPart is the stack that holds a cluster's resources from rollout.Extra.
const ExtraPart fleetstack.Part = "extra"

// Parts returns every stack that a cluster can have, in the order in which they are removed.
func Parts() []fleetstack.Part { return []fleetstack.Part{fleetstack.Sync, fleetstack.Flux, ExtraPart} }

// StackName returns the name of one of a cluster's stacks.
func StackName(cluster string, part fleetstack.Part) string { return cluster + "." + string(part) }
