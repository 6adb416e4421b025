package rulebook

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/freeze"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/rejection"
)

// historyLimit bounds how many idempotency keys and outcomes the state holds.
const historyLimit = 200

// State is the result of applying all of a fleet's events in order.
type State struct {
	// ID identifies this fleet's state. Each cluster is stamped with it, so that another fleet can be detected.
	ID string `json:"id,omitempty"`
	// Lease is the fleet lock, or nil if nobody holds it. No run gets a lease while somebody does.
	Lease *Lease `json:"lease,omitempty"`
	// Runs holds, oldest first, each open run and each that has ended since the last start of one that overlaps it.
	Runs []*Run `json:"runs,omitempty"`
	// Outcomes holds how the recent runs that have left Runs ended.
	Outcomes map[int]RunState `json:"outcomes,omitempty"`
	// Freezes holds the freezes that have not been lifted. Some may have expired.
	Freezes freeze.List `json:"freezes,omitempty"`

	// SteeredAt is the time of the latest event that a person should see before they approve, resume, unfreeze or unsuspend.
	SteeredAt time.Time `json:"steeredAt,omitzero"`

	// Clusters holds, by name, each cluster that has been written to and not removed since.
	Clusters map[string]*deployed.Entry `json:"clusters,omitempty"`
	// Names maps each cluster's identity to its name.
	Names map[string]string `json:"names,omitempty"`
	// Passed holds the revisions with which each wave last passed: by wave, then by RevisionKey.
	Passed map[string]map[string]desired.Revision `json:"passed,omitempty"`
	// PassedPins holds its pins in the same way: by wave, then by Pin.Track.
	PassedPins map[string]map[string]desired.Pin `json:"passedPins,omitempty"`
	// Unwritten holds the latest run that failed before it wrote its change to a piece, by that piece. A rollback must not
	// undo an earlier change in its place.
	Unwritten map[string]deployed.Undo `json:"unwritten,omitempty"`

	// Keys holds the recent runs that were started with an idempotency key, by that key.
	Keys map[string]KeyedRun `json:"keys,omitempty"`
	// Seen holds, for each piece, its entry in Plan.Digests of the latest run that has one.
	Seen map[string]string `json:"seenPieces,omitempty"`
	rejection.Lists
}

// Find returns the run with a number, or nil if that is not in Runs.
func (s *State) Find(number int) *Run {
	for _, r := range s.Runs {
		if r.Number == number {
			return r
		}
	}
	return nil
}

// Latest returns the run that started last, or nil if there has been none.
func (s *State) Latest() *Run {
	if len(s.Runs) == 0 {
		return nil
	}
	return s.Runs[len(s.Runs)-1]
}

// NextNumber returns the number that the next run gets.
func (s *State) NextNumber() int { return cmp.Or(s.Latest(), &Run{}).Number + 1 }

// Version identifies the commands that people have given so far. See SteeredAt.
func (s *State) Version() string { return s.SteeredAt.UTC().Format("20060102T150405.999999999") }

// Open returns the runs that have not ended, oldest first.
func (s *State) Open() []*Run {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(r *Run) bool { return !r.Unfinished() })
}

// IsAnyRunLeased reports whether some run has a lease.
func (s *State) IsAnyRunLeased() bool {
	return slices.ContainsFunc(s.Runs, func(r *Run) bool { return r.Lease != nil })
}

// Known returns a copy of what the record holds about a cluster, as far as it concerns a scope. Its Target is nil if the
// cluster was never written to.
func (s *State) Known(cluster string, scope desired.Scope) Cluster {
	return s.Clusters[cluster].View(scope)
}

// AllKnown returns Known for each cluster that has been written to.
func (s *State) AllKnown(scope desired.Scope) map[string]Cluster {
	known := map[string]Cluster{}
	for name := range s.Clusters {
		known[name] = s.Known(name, scope)
	}
	return known
}

// Apply updates the state with the next event. It panics if the event refers to a run, a wave or a
// cluster that the state does not have.
func (s *State) Apply(e Event) {
	r := s.Find(e.Run)
	if r != nil {
		r.Updated = e.At
	}
	switch e.Kind {
	case WaveApproved, WaveEntered, WavePassed, GateFailed:
		r.recordResult(e)
	case RunPaused, FleetFrozen, ClusterSuspended, ClusterUnsuspended, WaveReopened:
		s.SteeredAt = e.At
	}
	switch e.Kind {
	case Leased, Released:
		s.setLease(r, e)
	case RunStarted:
		s.startRun(e)
	case WaveEntered:
		r.HasEntered = true
		r.HasPassedEntryGates = true
	case WavePassed:
		s.passWave(r)
	case GateFailed:
		r.GateFailure = e.Message
		r.GateOutput = e.Output
	case WaveReopened:
		r.reopenWave(e)
	case RunSuperseded:
		s.supersede(r, s.Find(e.Successor), e)
	case RunEnded:
		s.endRun(r, e.Outcome, e)
		r.Cause = e.Message
		s.noteUnwritten(r)
	case ClusterStarted:
		r.startStep(e)
	case ClusterChanging:
		s.beginWrite(r, e)
	case ClusterWritten:
		r.Steps[e.Cluster].IsWritten = true
	case ClusterDeferred:
		r.deferStep(e)
	case ClusterFinished:
		s.finishStep(r, e)
	case ClusterRemoved:
		delete(s.Names, s.Known(e.Cluster, nil).Identity)
		delete(s.Clusters, e.Cluster)
	default:
		s.applyCommand(r, e)
	}
}

// setLease records that a run's lease, or the fleet lock, was acquired, renewed or released.
func (s *State) setLease(r *Run, e Event) {
	held, covered := &s.Lease, s.Runs // in the record's first format, steps ran under the fleet lock
	if e.Run != 0 {
		held, covered = &r.Lease, []*Run{r}
	}
	if holderIsGone := *held != nil && (e.Lease == nil || e.Lease.Holder != (*held).Holder); holderIsGone {
		for _, run := range covered {
			run.requeueStepsInFlight()
		}
	}
	*held = e.Lease
	if s.ID == "" && e.Lease != nil {
		s.ID = e.Lease.Holder
	}
}

func (s *State) startRun(e Event) {
	for name, migrated := range e.Migrated {
		if entry := s.Clusters[name]; entry != nil {
			entry.Migrate(migrated)
		}
	}
	r := newRun(e)
	known := func(cluster string) Cluster { return s.Known(cluster, e.Plan.Scope) }
	s.UpdateRolledBack(e.Plan, known)
	if !e.Plan.Rollback {
		r.Candidates = s.Introduce(e.Plan, known, len(s.Passed) == 0)
		s.takeOverChanges(r)
	}
	s.retireRunsBefore(r)
	s.Runs = append(s.Runs, r)
	for _, number := range e.Plan.Replaces {
		if older := s.Find(number); older.Unfinished() {
			s.supersede(older, r, Event{At: e.At, Message: fmt.Sprintf("run %d lacks some of its changes, and has superseded it", r.Number)})
		}
	}
	s.recordRequest(r)
}

// retireRunsBefore tells the runs which overlap a new one of it, and removes those that have nothing left to do.
func (s *State) retireRunsBefore(successor *Run) {
	maps.DeleteFunc(s.Outcomes, func(number int, _ RunState) bool { return number <= successor.Number-historyLimit })
	s.Runs = slices.DeleteFunc(slices.Clone(s.Runs), func(r *Run) bool {
		if !r.Overlaps(successor.Plan.Scope) {
			return false
		}
		r.HasSuccessor = true
		if successor.Plan.Scope.Covers(r.Plan.Scope) || successor.Plan.After == r.Number {
			r.AwaitsRollback = false
		}
		if r.MayStillWrite() || r.Lease != nil || s.RollbackIsDue(r) {
			return false
		}
		put(&s.Outcomes, r.Number, r.Outcome)
		return true
	})
}

func (s *State) endRun(r *Run, outcome RunState, e Event) {
	r.Outcome = outcome
	r.Ended = e.At
	r.AwaitsRollback = outcome == Failed && r.Plan.RollBackOnFailure
	if outcome == Succeeded {
		s.Clear(r.Candidates)
	} else if outcome != Superseded {
		s.Reject(r.Candidates)
	}
}

// put sets an entry of a map that may be nil.
func put[K comparable, V any](entries *map[K]V, key K, value V) {
	if *entries == nil {
		*entries = map[K]V{}
	}
	(*entries)[key] = value
}
