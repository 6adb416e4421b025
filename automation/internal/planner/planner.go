// Package planner decides what the next run will write: from the fleet file, the sources and the run record, it
// makes a release for each cluster and groups them into waves. It changes nothing.
package planner

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/promotion"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/stacks"
)

var (
	// ErrConflict is matched when a command does not apply to the current state of the run.
	ErrConflict = errors.New("the command conflicts with the state of the run")
	// ErrUnchanged is matched when a request with IfChanged has nothing to roll out.
	ErrUnchanged = promotion.ErrUnchanged
)

// Conflict returns an error that has the text of err, and matches both err and ErrConflict.
func Conflict(err error) error { return conflictError{err} }

type conflictError struct{ error }

func (c conflictError) Unwrap() []error { return []error{c.error, ErrConflict} }

// Planner plans the runs of one fleet. It is safe for concurrent use.
type Planner struct {
	Fleet    *fleet.Fleet
	Backend  *state.Backend
	Record   *record.Record
	Releases *releases.Catalog
	Clusters cluster.Kinds
	// Env overrides variables of the process, for signing in to sources.
	Env environ.Vars
	// NewSources returns the places that references are read from, with nothing cached.
	NewSources func() stacks.Sources
	// Held are the syncs that keep their revisions, as all do with Request.KeepRevisions.
	Held []string
}

// StartedWithKey returns the number of the run that an idempotency key has started, or 0. It is a conflict if
// that run was for another request.
func (p *Planner) StartedWithKey(ctx context.Context, key, request string) (int, error) {
	if key == "" {
		return 0, nil
	}
	var earlier rulebook.KeyedRun
	if err := p.Record.Read(ctx, func(s *rulebook.State) { earlier = s.Keys[key] }); err != nil {
		return 0, err
	}
	if earlier.Run != 0 && earlier.Request != request {
		return 0, Conflict(fmt.Errorf("this key started run %d, with another request; use a new key", earlier.Run))
	}
	return earlier.Run, nil
}
