package agent

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// The states of an environment that are no commit's phase.
const (
	Starting agentstate.Phase = "starting"
	Paused   agentstate.Phase = "paused"
	Error    agentstate.Phase = "error"
)

var states = []agentstate.Phase{
	Starting, Paused, Error, agentstate.Invalid, agentstate.Soaking, agentstate.Waiting, agentstate.Scheduled, agentstate.Deploying,
	agentstate.Verifying, agentstate.Healthy, agentstate.Drifted, agentstate.Unhealthy, agentstate.Failed,
}

// Status is how an environment is. Its JSON is the API's.
type Status struct {
	Name       string `json:"name"`
	Repository string `json:"repository"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	Target     string `json:"target"`

	// State is the one thing to know, and Message says more about it.
	State   agentstate.Phase `json:"state"`
	Message string           `json:"message,omitempty"`
	// Busy says that the state is about to change without anyone's help.
	Busy   bool      `json:"busy"`
	Synced time.Time `json:"synced,omitzero"`
	// Error is why the last sync could not finish.
	Error string `json:"error,omitempty"`

	Pause   *agentstate.Pause `json:"pause,omitempty"`
	Current *Commit           `json:"current,omitempty"`
	Next    *Commit           `json:"next,omitempty"`
	// Diff is what deploying would change now. It is nil until ARM has been asked.
	Diff *Diff `json:"diff,omitempty"`
	// History has the latest first.
	History []agentstate.Event `json:"history"`
}

// Commit is one that is deployed, or next.
type Commit struct {
	Commit     string           `json:"commit"`
	State      agentstate.Phase `json:"state"`
	Since      time.Time        `json:"since"`
	Message    string           `json:"message,omitempty"`
	Warnings   []string         `json:"warnings,omitempty"`
	ApprovedBy string           `json:"approvedBy,omitempty"`
	// Retry is when a failed deployment is tried again.
	Retry time.Time `json:"retry,omitzero"`
}

// Diff is the difference between some files and Azure.
type Diff struct {
	Commit string `json:"commit,omitempty"`
	// Drift says that the commit has been deployed.
	Drift     bool        `json:"drift"`
	Time      time.Time   `json:"time"`
	Resources whatif.Diff `json:"resources"`
	// Errors name the templates that ARM could not judge.
	Errors []string `json:"errors,omitempty"`
}

// Status reads the state, so it is the same from every replica.
func (a *Agent) Status(ctx context.Context) (*Status, error) {
	s, err := a.state.Read(ctx)
	if err == nil {
		err = a.owns(s)
	}
	if err != nil {
		return nil, err
	}
	status := &Status{
		Name: a.spec.Name, Repository: a.spec.Repository, Ref: a.spec.Ref(), Path: a.spec.Path, Target: a.spec.Group(),
		State: Starting, Synced: s.Synced, Error: s.Error, Current: commitOf(s.Current), Next: commitOf(s.Next), Diff: diffOf(s),
		History: append([]agentstate.Event{}, s.History...),
	}
	slices.Reverse(status.History)
	current := Starting
	if s.Current != nil {
		current, status.State, status.Message = s.Current.Phase, s.Current.Phase, s.Current.Message
	}
	moving := current == agentstate.Deploying || current == agentstate.Verifying
	switch {
	case s.Paused():
		status.State, status.Message, status.Pause = Paused, s.Pause.Reason, s.Pause
	case s.Error != "":
		status.State, status.Message = Error, s.Error
	case s.Next == nil || moving:
	case s.Next.Phase != agentstate.Soaking || current == Starting || current == agentstate.Healthy: // which would hide trouble here
		status.State, status.Message = s.Next.Phase, s.Next.Message
	}
	status.Busy = s.Asked > s.Answered || status.State == Starting || status.State == agentstate.Scheduled || moving && status.State == current
	return status, nil
}

func commitOf(r *agentstate.Release) *Commit {
	if r == nil {
		return nil
	}
	return &Commit{r.Commit, r.Phase, r.Since, r.Message, r.Warnings, r.ApprovedBy, r.Retry}
}

func diffOf(s *agentstate.State) *Diff {
	for _, r := range slices.Backward(releases(s)) {
		c, deployed := r.Diff, !r.Drift.Time.IsZero() && r.Phase != agentstate.Deploying && r.Phase != agentstate.Failed
		if deployed {
			c = r.Drift
		}
		if !c.Time.IsZero() {
			return &Diff{r.Commit, deployed, c.Time, append(whatif.Diff{}, c.Resources...), c.Errors}
		}
	}
	return nil
}
