package agent

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// The states that belong to the environment as a whole, and not to a commit.
const (
	Starting state.Phase = "starting"
	Paused   state.Phase = "paused"
	Error    state.Phase = "error"
)

var allStates = []state.Phase{
	Starting, Paused, Error, state.Invalid, state.Soaking, state.Waiting, state.Scheduled, state.Deploying,
	state.Verifying, state.Healthy, state.Drifted, state.Unhealthy, state.Failed,
}

// Status describes an environment. Its JSON form is the API's response.
type Status struct {
	Name       string `json:"name"`
	Repository string `json:"repository"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	Target     string `json:"target"`

	// State summarises the environment, and Message gives the details.
	State   state.Phase `json:"state"`
	Message string      `json:"message,omitempty"`
	// Busy is true while the state is expected to change without any user action.
	Busy   bool      `json:"busy"`
	Synced time.Time `json:"synced,omitzero"`
	// Error is why the last sync could not finish.
	Error string `json:"error,omitempty"`

	Pause   *state.Pause `json:"pause,omitempty"`
	Current *Commit      `json:"current,omitempty"`
	Next    *Commit      `json:"next,omitempty"`
	// Diff is what deploying would change now. It is nil until what-if has run.
	Diff *Diff `json:"diff,omitempty"`
	// History lists recent events, newest first.
	History []state.Event `json:"history"`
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
		State: Starting, Synced: s.Synced, Error: s.Error, Current: commitOf(s.Current), Next: commitOf(s.Next), Diff: diffOf(s),
		History: append([]state.Event{}, s.History...),
	}
	slices.Reverse(status.History)
	current := Starting
	if s.Current != nil {
		current = s.Current.Phase
		status.State, status.Message = s.Current.Phase, s.Current.Message
	}
	inProgress := current == state.Deploying || current == state.Verifying
	currentHasProblem := current != Starting && current != state.Healthy
	switch {
	case s.Paused():
		status.State, status.Message = Paused, s.Pause.Reason
		status.Pause = s.Pause
	case s.Error != "":
		status.State, status.Message = Error, s.Error
	case s.Next == nil || inProgress:
		// The current commit's phase is the environment's state.
	case s.Next.Phase == state.Soaking && currentHasProblem:
		// A soaking commit must not hide a problem with the current one.
	default:
		status.State, status.Message = s.Next.Phase, s.Next.Message
	}
	aboutToStart := status.State == Starting || status.State == state.Scheduled
	status.Busy = s.SyncPending() || aboutToStart || (inProgress && status.State == current)
	return status, nil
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
		c := r.Diff
		isDrift := !r.Drift.Time.IsZero() && r.FullyDeployed()
		if isDrift {
			c = r.Drift
		}
		if !c.Time.IsZero() {
			return &Diff{r.Commit, isDrift, c.Time, append(whatif.Diff{}, c.Resources...), c.Errors}
		}
	}
	return nil
}
