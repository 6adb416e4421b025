package rulebook

import (
	"maps"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// Run is a plan and its progress.
type Run struct {
	Number int  `json:"number"`
	Plan   Plan `json:"plan"`
	// By is who started the run.
	By      string    `json:"by,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Outcome is empty until the run has ended.
	Outcome RunState `json:"outcome,omitempty"`
	// Cause is why the run failed, if no cluster's or gate's message explains that.
	Cause string `json:"cause,omitempty"`
	// Lease is nil if no driver is working on the run.
	Lease *Lease `json:"lease,omitempty"`
	// Updated is the time of its latest event, and Writes is how many of its steps have written to their clusters.
	Updated time.Time `json:"updated,omitzero"`
	Writes  int       `json:"writes,omitempty"`
	// HasSuccessor is true once a newer run with an overlapping scope has started.
	HasSuccessor bool `json:"hasSuccessor,omitempty"`
	// AwaitsRollback is true from its failure under onFailure: rollback until that starts, or a run that covers its scope.
	AwaitsRollback bool `json:"awaitsRollback,omitempty"`
	// Candidates are the revisions that it introduced, as entries of State.Rejected. They are rejected if it fails or is aborted.
	Candidates []string `json:"candidates,omitempty"`

	Paused   bool   `json:"paused,omitempty"`
	PausedBy string `json:"pausedBy,omitempty"`
	// IgnoresWindows is true once someone has overridden the windows of all its waves.
	IgnoresWindows bool `json:"ignoresWindows,omitempty"`
	// HasEntered is true once work on the current wave has begun, and HasPassedEntryGates once the gates before it have passed.
	HasEntered          bool `json:"entered,omitempty"`
	HasPassedEntryGates bool `json:"passedEntryGates,omitempty"`
	// ApprovedBy is who approved the current wave.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// GateFailure is the message of the current wave's gate, if one failed.
	GateFailure string `json:"refusal,omitempty"`
	// GateOutput is what that gate printed.
	GateOutput string `json:"gateOutput,omitempty"`

	// Results holds what has happened to each wave as a whole, by its name.
	Results map[string]runplan.WaveResult `json:"results,omitempty"`

	// Wave is the index of the current wave, which is the first that has not passed.
	Wave int `json:"wave"`
	// Steps holds each cluster's step, by the cluster's name.
	Steps map[string]*Step `json:"steps"`

	// FirstPending, InFlight and Failures describe the current wave: the index from which to look for a
	// pending target, and the numbers of updating and failed clusters. They are kept up to date so that
	// the cost of Next does not grow with the fleet.
	FirstPending int `json:"firstPending"`
	InFlight     int `json:"inFlight"`
	Failures     int `json:"failures"`
}

// Step is the update of one cluster in a run.
type Step struct {
	// Wave and Index locate the cluster's target in the plan.
	Wave  int `json:"wave"`
	Index int `json:"index"`

	State   ClusterState `json:"state"`
	Message string       `json:"message,omitempty"`
	// HadFailed is true if the step failed, and was then skipped.
	HadFailed bool `json:"hadFailed,omitempty"`
	// Revisions are the revisions that the cluster was seen to run, by sync.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Found is the release as the step found it. It is nil if that is the planned release.
	Found *desired.Release `json:"found,omitempty"`
	// Changed is true if the step wrote to the cluster.
	Changed bool `json:"changed,omitempty"`
	// IsWritten is true while an updating step has nothing more to write. Until then, it holds the cluster's lease.
	IsWritten bool `json:"written,omitempty"`
	// MustWrite is true if the step has found something to write, and has had to stop before it did.
	MustWrite bool      `json:"mustWrite,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
}

func newRun(e Event) *Run {
	r := &Run{Number: e.Run, Plan: *e.Plan, By: e.By, Started: e.At, Steps: map[string]*Step{}}
	for w, wave := range r.Plan.Waves {
		for i, target := range wave.Targets {
			r.Steps[target.Cluster] = &Step{Wave: w, Index: i, State: Pending}
		}
	}
	return r
}

// Unfinished reports whether the run exists and has not ended.
func (r *Run) Unfinished() bool { return r != nil && r.Outcome == "" }

// Clone returns a copy of the run that later events do not change.
func (r *Run) Clone() *Run {
	clone := *r
	clone.Results = maps.Clone(r.Results)
	clone.Steps = map[string]*Step{}
	for cluster, step := range r.Steps {
		clone.Steps[cluster] = new(*step)
	}
	return &clone
}

// Overlaps reports whether the run may change a sync of some scope.
func (r *Run) Overlaps(scope desired.Scope) bool { return r.Plan.Scope.Overlaps(scope) }

// HasAhead reports whether a cluster is in the run's current wave, or in a later one.
func (r *Run) HasAhead(cluster string) bool {
	step := r.Steps[cluster]
	return step != nil && step.Wave >= r.Wave
}

// MayStillWrite reports whether the run is open, or has ended with steps in flight.
func (r *Run) MayStillWrite() bool { return r.Unfinished() || r != nil && r.InFlight > 0 }

// Planned returns a copy of the planned target of a cluster, which must be in the run.
func (r *Run) Planned(cluster string) *Target {
	step := r.Steps[cluster]
	return new(r.Plan.Waves[step.Wave].Targets[step.Index])
}

// Target returns a copy of a cluster's target, with the release that its step found in place of the
// planned one. It returns nil if the cluster is not in the run.
func (r *Run) Target(cluster string) *Target {
	if r == nil || r.Steps[cluster] == nil {
		return nil
	}
	target := r.Planned(cluster)
	if found := r.Steps[cluster].Found; found != nil {
		target.Release = *found
	}
	return target
}

// CurrentWave returns the first wave that has not passed, or nil if all have.
func (r *Run) CurrentWave() *Wave {
	if r.Wave == len(r.Plan.Waves) {
		return nil
	}
	return &r.Plan.Waves[r.Wave]
}

func (r *Run) startStep(e Event) {
	r.setStepState(e.Cluster, Updating)
	step := r.Steps[e.Cluster]
	step.Started = e.At
	step.Message = ""
	step.IsWritten = false
	r.HasEntered = true
}

func (r *Run) deferStep(e Event) {
	r.setStepState(e.Cluster, Pending)
	r.Steps[e.Cluster].MustWrite = true
}

// setStepState changes a step's state, and updates the current wave's counters.
func (r *Run) setStepState(cluster string, to ClusterState) {
	step := r.Steps[cluster]
	from := step.State
	step.State = to
	if step.Wave != r.Wave {
		return
	}
	r.InFlight += oneIf(to == Updating) - oneIf(from == Updating)
	r.Failures += oneIf(to.IsFailure()) - oneIf(from.IsFailure())
	if to == Pending {
		r.FirstPending = min(r.FirstPending, step.Index)
	} else if step.Index == r.FirstPending {
		r.FirstPending++
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// requeueStepsInFlight makes the updating steps pending again, because their driver no longer holds the lease.
func (r *Run) requeueStepsInFlight() {
	if r.InFlight == 0 {
		return
	}
	for cluster, step := range r.Steps {
		if step.State == Updating {
			r.setStepState(cluster, Pending)
		}
	}
}

// waveHasFailed reports whether a gate of the current wave failed, or more of its clusters than MaxFailures allows.
func (r *Run) waveHasFailed() bool {
	allowed := 0
	if budget := r.CurrentWave().MaxFailures; budget != nil {
		allowed = max(0, *budget)
	}
	return r.GateFailure != "" || r.Failures > allowed
}
