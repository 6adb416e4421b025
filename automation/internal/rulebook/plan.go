// Package rulebook decides what a run does next, as a pure function of its frozen plan, its events
// and the time. Its types are the record's format: add fields, and never rename or remove one.
package rulebook

import (
	"iter"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Plan is what a run will do. It is frozen when the run starts.
type Plan struct {
	// Request is how the run was asked for, to tell going on with it from asking for another.
	Request string `json:"request,omitempty"`
	Waves   []Wave `json:"waves"`
	// Key is the caller's idempotency key, and Digest a keyed hash of all the targets and their secrets.
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// SecretsProvider is the fleet's, to tell when it changes.
	SecretsProvider string `json:"secretsProvider,omitempty"`
	// Rollback says that the run undoes an earlier one, and touches only the syncs.
	Rollback bool `json:"rollback,omitempty"`
	// RollBackOnFailure says that a failure is followed by such a run.
	RollBackOnFailure bool `json:"rollBackOnFailure,omitempty"`
	TakeOver          bool `json:"takeOver,omitempty"`
	// AllowDelete names the protected objects that the run may delete, as KIND/NAME.
	AllowDelete []string `json:"allowDelete,omitempty"`
	// Notes say what was left unchecked or is not predicted, and what a rollback restores.
	Notes []string `json:"notes,omitempty"`
}

func (p *Plan) targets() iter.Seq[*Target] {
	return func(yield func(*Target) bool) {
		for _, wave := range p.Waves {
			for i := range wave.Targets {
				if !yield(&wave.Targets[i]) {
					return
				}
			}
		}
	}
}

// Wave is one wave of a plan, with its amounts worked out.
type Wave struct {
	Name        string        `json:"name"`
	Targets     []Target      `json:"targets"`
	Concurrency int           `json:"concurrency"`
	Timeout     time.Duration `json:"timeout"`
	// MaxFailures is the failure budget. Without one, the first failure ends the wave.
	MaxFailures *int `json:"maxFailures,omitempty"`
	// Safeguards are those that are in force.
	Safeguards
	// OnChange are those that come into force if a step finds a change that the plan did not show.
	OnChange *Safeguards `json:"onChange,omitempty"`
	// Settled says that the wave has passed with these very targets before, and is not checked again.
	Settled bool `json:"settled,omitempty"`
	// Unplanned are the changes that its steps have found, and that the plan did not show.
	Unplanned []Difference `json:"unplanned,omitempty"`
}

// Safeguards are what a change must pass in one wave.
type Safeguards struct {
	Approval bool          `json:"approval,omitempty"`
	Soak     time.Duration `json:"soak,omitempty"`
	Gates    []Gate        `json:"gates,omitempty"`
	// ForbidSelfApproval keeps whoever started the run from approving the wave.
	ForbidSelfApproval bool `json:"forbidSelfApproval,omitempty"`
}

// Gate is a command or a URL that a wave must pass.
type Gate struct {
	Name    string        `json:"name,omitempty"`
	Command []string      `json:"command,omitempty"`
	HTTP    string        `json:"http,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Target is a cluster, and the release that it is to run.
type Target struct {
	Cluster string `json:"cluster"`
	// Queue is the task queue of its workers.
	Queue string `json:"queue,omitempty"`
	Release
	// SecretUses says where secrets go in the release's manifests.
	SecretUses redact.Uses `json:"secretUses,omitzero"`
	// FullyBuilt says that all those manifests could be built, so that secrets go nowhere else.
	FullyBuilt bool `json:"fullyBuilt,omitempty"`
}

// Equal reports whether two targets have the same release. A nil one equals none.
func (t *Target) Equal(other *Target) bool {
	return t != nil && other != nil && len(t.Changes(other.Release)) == 0
}
