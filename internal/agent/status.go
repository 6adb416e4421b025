package agent

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// Status describes an environment. Its JSON form is the API's response.
type Status struct {
	Name       string `json:"name"`
	Repository string `json:"repository"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	Target     string `json:"target"`

	// State is the worst of States, and Message gives its details.
	State   state.Phase `json:"state"`
	Message string      `json:"message,omitempty"`
	// States are all the states that apply, the worst first.
	States []state.Phase `json:"states"`
	// Busy is true while the state is expected to change without any user action.
	Busy   bool      `json:"busy"`
	Synced time.Time `json:"synced,omitzero"`
	// Error is why the last sync could not finish.
	Error string `json:"error,omitempty"`
	// RequestedSync is nil until a sync has been requested.
	RequestedSync *RequestedSync `json:"requestedSync,omitempty"`

	Pause   *state.Pause `json:"pause,omitempty"`
	Current *Commit      `json:"current,omitempty"`
	Next    *Commit      `json:"next,omitempty"`
	// Diff is what deploying would change now. It is nil until what-if has run.
	Diff *Diff `json:"diff,omitempty"`
	// Drift is the current commit's latest drift check, even while Diff is about the next commit.
	Drift *Diff `json:"drift,omitempty"`
	// History lists recent events, newest first.
	History []state.Event `json:"history"`
}

// SyncState is how far a requested sync has got.
type SyncState string

// The states of a requested sync. SyncFailed means that it could not finish; a sync that finds a problem has still finished.
const (
	SyncPending  SyncState = "pending"
	SyncRunning  SyncState = "running"
	SyncFinished SyncState = "finished"
	SyncFailed   SyncState = "failed"
)

// RequestedSync is the progress of the latest sync that was requested: by Sync, an approval, or the end of a pause.
type RequestedSync struct {
	State SyncState `json:"state"`
	// Ended is zero while the sync is pending or running.
	Ended time.Time `json:"ended,omitzero"`
}

// Commit is the status of the current commit or of the next one.
type Commit struct {
	Commit     string      `json:"commit"`
	State      state.Phase `json:"state"`
	Since      time.Time   `json:"since"`
	Message    string      `json:"message,omitempty"`
	Warnings   []string    `json:"warnings,omitempty"`
	ApprovedBy string      `json:"approvedBy,omitempty"`
	// Retry is when a failed deployment is tried again.
	Retry time.Time `json:"retry,omitzero"`
}

// Diff is the difference between a set of templates and the resources in Azure.
type Diff struct {
	Commit string `json:"commit,omitempty"`
	// Drift is true if the commit has already been deployed, so that any difference is drift.
	Drift     bool        `json:"drift"`
	Time      time.Time   `json:"time"`
	Resources whatif.Diff `json:"resources"`
	// Errors has an entry for each template for which what-if failed.
	Errors []string `json:"errors,omitempty"`
}

// Status reads the stored state, so every replica returns the same result.
func (a *Agent) Status(ctx context.Context) (*Status, error) {
	s, err := a.store.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.checkTarget(s); err != nil {
		return nil, err
	}
	status := &Status{
		Name: a.spec.Name, Repository: a.spec.Repository, Ref: a.spec.Ref(), Path: a.spec.Path, Target: a.spec.ID(),
		Synced: s.Synced, Error: s.Error, RequestedSync: requestedSyncOf(s),
		Current: commitOf(s.Current), Next: commitOf(s.Next), Diff: diffOf(s), Drift: driftOf(s.Current),
		History: append([]state.Event{}, s.History...),
	}
	slices.Reverse(status.History)
	status.States, status.Message = summarise(s)
	status.State = status.States[0]
	status.Busy = s.SyncPending() || isBusy(status.States)
	if slices.Contains(status.States, Paused) {
		status.Pause = s.Pause
	}
	return status, nil
}

func requestedSyncOf(s *state.State) *RequestedSync {
	last := s.LastRequestedSync
	switch {
	case s.SyncPending() && s.Lease.SyncsRequested == s.SyncsRequested && time.Now().Before(s.Lease.Until):
		return &RequestedSync{State: SyncRunning}
	case s.SyncPending():
		return &RequestedSync{State: SyncPending}
	case last.Ended.IsZero():
		return nil
	case last.Failed:
		return &RequestedSync{SyncFailed, last.Ended}
	default:
		return &RequestedSync{SyncFinished, last.Ended}
	}
}

func commitOf(r *state.Release) *Commit {
	if r == nil {
		return nil
	}
	return &Commit{r.Commit, r.Phase, r.Since, r.Message, r.Warnings, r.ApprovedBy, r.Retry}
}

// diffOf returns the next commit's diff if it has one, and otherwise the current commit's.
func diffOf(s *state.State) *Diff {
	for _, r := range slices.Backward(releases(s)) {
		if drift := driftOf(r); drift != nil {
			return drift
		}
		if !r.Diff.Time.IsZero() {
			return newDiff(r.Commit, false, r.Diff)
		}
	}
	return nil
}

// driftOf returns nil unless the release is fully deployed and has been checked for drift.
func driftOf(r *state.Release) *Diff {
	if r == nil || r.Drift.Time.IsZero() || !r.FullyDeployed() {
		return nil
	}
	return newDiff(r.Commit, true, r.Drift)
}

func newDiff(commit string, isDrift bool, c state.Comparison) *Diff {
	return &Diff{commit, isDrift, c.Time, append(whatif.Diff{}, c.Resources...), c.Errors}
}
