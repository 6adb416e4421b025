package rulebook

import (
	"cmp"
	"maps"
	"time"
)

// State is the sum of a fleet's events.
type State struct {
	// ID tells this state from any other. Clusters are stamped with it.
	ID    string `json:"id,omitempty"`
	Lease *Lease `json:"lease,omitempty"`
	// Run is the latest run.
	Run *Run `json:"run,omitempty"`
	// Clusters are those that have been written to, and not removed.
	Clusters map[string]*Cluster `json:"clusters,omitempty"`
	// Names holds each cluster's name by its identity.
	Names map[string]string `json:"names,omitempty"`
	// Passed holds the revisions with which each wave last passed: by wave, then by RevisionKey.
	Passed map[string]map[string]Revision `json:"passed,omitempty"`
	// Undo holds, for each cluster that run UndoRun changed, what it had verified before, or nil.
	Undo    map[string]*Target `json:"undo,omitempty"`
	UndoRun int                `json:"undoRun,omitempty"`

	// Keys holds the recent runs that were started with a key.
	Keys map[string]Keyed `json:"keys,omitempty"`
	// Seen is the digest of the latest run that took the fleet as it was described.
	Seen string `json:"seen,omitempty"`
	// OnTrial are the revisions that the latest change brought, and Rejected those that came to no good.
	OnTrial  map[string]bool `json:"onTrial,omitempty"`
	Rejected []string        `json:"rejected,omitempty"`
	// RolledBack are the revisions that a rollback took off a cluster, and that no run has shipped since.
	RolledBack []string `json:"rolledBack,omitempty"`
}

// Cluster is what is known of a cluster from one run to the next.
type Cluster struct {
	Identity string `json:"identity,omitempty"`
	Kind     string `json:"kind,omitempty"`
	// Target is the last one that was written, with success or not.
	Target *Target `json:"target"`
	// Verified is the last target that the cluster ran healthily.
	Verified *Target `json:"verified,omitempty"`
	// Since is from when it has done so without a break.
	Since time.Time `json:"since,omitzero"`
	// Promoted is the last target with which its wave passed.
	Promoted *Target `json:"promoted,omitempty"`
	// Unproven says that it has been written to since then.
	Unproven bool `json:"unproven,omitempty"`
	// ChangeBegan is when the first write of its latest change began.
	ChangeBegan time.Time `json:"changeBegan,omitzero"`
	Suspended   bool      `json:"suspended,omitempty"`
	// Fingerprints holds the release's digest for each stack whose last attempt was verified.
	Fingerprints map[string]string `json:"fingerprints,omitempty"`
}

// Run is a plan, and how far it has come.
type Run struct {
	Number  int       `json:"number"`
	Plan    Plan      `json:"plan"`
	By      string    `json:"by,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Outcome is empty until the run has ended.
	Outcome RunState `json:"outcome,omitempty"`
	// Cause is why it failed, where no cluster or gate says.
	Cause string `json:"cause,omitempty"`
	// Previous is the outcome of the run before.
	Previous RunState `json:"previous,omitempty"`

	Paused bool `json:"paused,omitempty"`
	// ApprovedBy and Refusal are about the current wave.
	ApprovedBy string `json:"approvedBy,omitempty"`
	Refusal    string `json:"refusal,omitempty"`

	// Wave is the index of the first wave that has not passed.
	Wave  int              `json:"wave"`
	Steps map[string]*Step `json:"steps"`
	// These count within that wave, so that deciding costs the same in a fleet of any size.
	FirstPending int `json:"firstPending"`
	InFlight     int `json:"inFlight"`
	Failures     int `json:"failures"`
}

// Step is one cluster's part in a run.
type Step struct {
	// Wave and Index find the cluster's target in the plan.
	Wave  int `json:"wave"`
	Index int `json:"index"`

	State     ClusterState      `json:"state"`
	Message   string            `json:"message,omitempty"`
	Revisions map[string]string `json:"revisions,omitempty"`
	// Found is the release as the step found it, if the plan has it otherwise.
	Found *Release `json:"found,omitempty"`
	// Changed says that something was written.
	Changed bool      `json:"changed,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// Unfinished reports whether there is a run that has not ended.
func (r *Run) Unfinished() bool { return r != nil && r.Outcome == "" }

// Planned returns a copy of what the plan has for one of the run's clusters.
func (r *Run) Planned(cluster string) *Target {
	step := r.Steps[cluster]
	return new(r.Plan.Waves[step.Wave].Targets[step.Index])
}

// Target returns a copy of what the run has for a cluster, with what its step has found, or nil.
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

// Apply adds an event.
func (s *State) Apply(e Event) {
	r := s.Run
	switch e.Kind {
	case Leased, Released:
		if s.Lease != nil && (e.Lease == nil || e.Lease.Holder != s.Lease.Holder) {
			r.abandonSteps()
		}
		if s.Lease = e.Lease; s.ID == "" && e.Lease != nil {
			s.ID = e.Lease.Holder
		}
	case RunStarted:
		s.remember(e)
		s.keepUndo(e)
		if s.Run = newRun(e); r != nil {
			s.Run.Previous = r.Outcome
		}
	case WavePassed:
		s.pass()
	case WaveRefused:
		r.Refusal = e.Message
	case WaveReopened:
		r.reopen(e)
	case RunEnded:
		s.end(e.Outcome, e.At)
		r.Cause = e.Message
		s.dropUndo()
	case ClusterStarted:
		r.move(e.Cluster, Updating)
		r.Steps[e.Cluster].Started, r.Steps[e.Cluster].Message = e.At, ""
	case ClusterChanging:
		s.change(e)
	case ClusterFinished:
		s.finish(e)
	case ClusterRemoved:
		delete(s.Names, s.Known(e.Cluster).Identity)
		delete(s.Clusters, e.Cluster)
		delete(s.Undo, e.Cluster)
	default:
		s.steer(e)
	}
}

func (s *State) end(outcome RunState, at time.Time) {
	if s.Run.Outcome, s.Run.Ended = outcome, at; outcome != Succeeded {
		s.reject()
	} else if !s.Run.Plan.Rollback {
		s.acquit()
	}
}

// RevisionKey is a sync's key in State.Passed.
func RevisionKey(sync, source string) string { return sync + " " + source }

func (s *State) pass() {
	r := s.Run
	wave := r.Plan.Waves[r.Wave]
	if s.Passed == nil {
		s.Passed = map[string]map[string]Revision{}
	}
	if s.Passed[wave.Name] == nil {
		s.Passed[wave.Name] = map[string]Revision{}
	}
	for _, target := range wave.Targets {
		if c := s.Clusters[target.Cluster]; c != nil && r.Steps[target.Cluster].State == Healthy && (c.Promoted != nil || !r.Plan.Rollback) {
			c.promote(r.Plan.Rollback)
			for sync, revision := range target.Revisions {
				s.Passed[wave.Name][RevisionKey(sync, revision.Source)] = revision
			}
		}
	}
	r.Wave, r.FirstPending, r.Failures, r.ApprovedBy = r.Wave+1, 0, 0, ""
}

// promote notes that the cluster's wave has passed. A rollback leaves the controllers and secrets of the
// undone change in place, and passes no gate, so it does not vouch for those.
func (c *Cluster) promote(isRollback bool) {
	earlier := c.Promoted
	c.Promoted, c.Unproven = c.Verified, false
	if !isRollback || c.Verified == nil || c.Verified.IsFirstFormat() {
		return
	}
	promoted := *c.Verified
	if !earlier.IsFirstFormat() {
		promoted.Controllers, promoted.Extra, promoted.Secrets = earlier.Controllers, earlier.Extra, maps.Clone(promoted.Secrets)
		for path := range promoted.Secrets {
			promoted.Secrets[path] = cmp.Or(earlier.Secrets[path], promoted.Secrets[path])
		}
	} else if earlier.Description != promoted.Description {
		promoted.Controllers = UnknownFingerprint
	}
	c.Promoted = &promoted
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

func (s *State) change(e Event) {
	if s.Clusters == nil {
		s.Clusters = map[string]*Cluster{}
	}
	if s.Names == nil {
		s.Names = map[string]string{}
	}
	if e.Change.Identity != "" {
		s.Names[e.Change.Identity] = e.Cluster
	}
	c := s.Clusters[e.Cluster]
	if c == nil {
		c = new(Cluster)
		s.Clusters[e.Cluster] = c
	}
	c.Identity, c.Kind = e.Change.Identity, e.Change.Kind
	for _, name := range e.Change.Forget {
		delete(c.Fingerprints, name)
	}
	if e.Run == 0 {
		return
	}
	c.Verified, c.Promoted = cmp.Or(e.Change.Verified, c.Verified), cmp.Or(e.Change.Promoted, c.Promoted)
	step := s.Run.Steps[e.Cluster]
	step.Found, step.Changed = e.Found, true
	c.Target, c.Since = s.Run.Target(e.Cluster), time.Time{}
	s.noteUndo(e, c)
	c.Unproven = true
}

func (s *State) finish(e Event) {
	step := s.Run.Steps[e.Cluster]
	s.Run.move(e.Cluster, e.Result.State)
	step.Message, step.Revisions, step.Ended = e.Result.Message, e.Result.Revisions, e.At
	c := s.Clusters[e.Cluster]
	if c == nil {
		return
	}
	if c.Fingerprints == nil {
		c.Fingerprints = map[string]string{}
	}
	maps.Copy(c.Fingerprints, e.Result.Fingerprints)
	switch before, changed := s.Undo[e.Cluster]; {
	case e.Result.State == Healthy:
		step.Found = e.Found
		c.Target = s.Run.Target(e.Cluster)
		if c.Verified = c.Target; c.Since.IsZero() {
			c.Since = e.At
		}
		if s.Run.Plan.Rollback {
			delete(s.Undo, e.Cluster)
		}
	case e.Result.State.IsFailure():
		// If it passed and then failed in the soak, it was not verified after all.
		if c.Since = (time.Time{}); changed && s.UndoRun == e.Run {
			c.Verified = before
		}
	}
}

// move changes a step's state, and keeps the current wave's counts.
func (r *Run) move(cluster string, to ClusterState) {
	step := r.Steps[cluster]
	from := step.State
	step.State = to
	if step.Wave != r.Wave {
		return
	}
	r.InFlight += count(to == Updating) - count(from == Updating)
	r.Failures += count(to.IsFailure()) - count(from.IsFailure())
	if to == Pending {
		r.FirstPending = min(r.FirstPending, step.Index)
	} else if step.Index == r.FirstPending {
		r.FirstPending++
	}
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

// abandonSteps puts back the steps of a driver that has gone.
func (r *Run) abandonSteps() {
	if r == nil || r.InFlight == 0 {
		return
	}
	for cluster, step := range r.Steps {
		if step.State == Updating {
			r.move(cluster, Pending)
		}
	}
}

// nextPending returns the current wave's first cluster that has yet to start, or nothing.
func (r *Run) nextPending() string {
	for _, target := range r.Plan.Waves[r.Wave].Targets[r.FirstPending:] {
		if r.Steps[target.Cluster].State == Pending {
			return target.Cluster
		}
	}
	return ""
}

// Size returns how many clusters the run has.
func (r *Run) Size() int {
	if r == nil {
		return 0
	}
	return len(r.Steps)
}

// Known returns a copy of what is known of a cluster. Without a Target it was never written to.
func (s *State) Known(cluster string) Cluster {
	var c Cluster
	if s.Clusters[cluster] != nil {
		c = *s.Clusters[cluster]
		c.Fingerprints = maps.Clone(c.Fingerprints)
	}
	return c
}
