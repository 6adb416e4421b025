// Package agentstate is what the pull agent keeps: its state, and what it tells later environments. The
// types are the stored format.
package agentstate

import (
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentsecret"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

const (
	stateFile   = "state.json"
	mostHistory = 50
)

// State is one document, so that each write also proves that the writer still holds the lease and has
// seen any pause.
type State struct {
	Header
	// Target is the ID of the group or subscription. An agent for another is refused.
	Target string `json:"target"`
	// Key keeps fingerprints from being plain hashes of secrets.
	Key   string `json:"key"`
	Lease Lease  `json:"lease,omitzero"`
	Pause *Pause `json:"pause,omitempty"`
	// Asked counts the syncs that people have asked for, and Answered is the count that the last one began at.
	Asked    int `json:"asked"`
	Answered int `json:"answered"`
	// Synced is when the last sync ended, and Error why it could not finish.
	Synced time.Time `json:"synced,omitzero"`
	Error  string    `json:"error,omitempty"`

	// Current is the commit that is deployed, or on its way. Next is a later one that is held back.
	Current *Release `json:"current,omitempty"`
	Next    *Release `json:"next,omitempty"`
	// Units are Current's templates.
	Units []Unit `json:"units,omitempty"`
	// Inventory holds the IDs of all that the agent has deployed and not yet let go of.
	Inventory []string `json:"inventory,omitempty"`
	// SecretPlaces are the properties that any commit has written a secret to. None is ever dropped, since a
	// failed deployment, a resource that has left the repository or a rollback by hand can keep a secret there.
	SecretPlaces agentsecret.Places `json:"secretPlaces,omitempty"`
	// Revisions are the apps' latest, as last seen, by ID.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Runs are the commits that have been healthy here, oldest first.
	Runs []Run `json:"runs,omitempty"`
	// Promoted is the Began of the earlier environment's run that was last taken. None before it will be.
	Promoted time.Time `json:"promoted,omitzero"`
	History  []Event   `json:"history,omitempty"`
}

// Lease is the right to deploy.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// Pause stops every write to Azure.
type Pause struct {
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	Since  time.Time `json:"since"`
	// Until is zero for a pause that lasts until someone resumes.
	Until time.Time `json:"until,omitzero"`
}

// Phase is how far a commit has come.
type Phase string

// The phases of the next commit.
const (
	Invalid   Phase = "invalid"
	Soaking   Phase = "soaking"
	Waiting   Phase = "waiting"
	Scheduled Phase = "scheduled"
)

// The phases of the current one.
const (
	Deploying Phase = "deploying"
	Verifying Phase = "verifying"
	Healthy   Phase = "healthy"
	Drifted   Phase = "drifted"
	Unhealthy Phase = "unhealthy"
	Failed    Phase = "failed"
)

// Release is a commit in this environment.
type Release struct {
	Commit   string    `json:"commit"`
	Phase    Phase     `json:"phase"`
	Since    time.Time `json:"since"`
	Message  string    `json:"message,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	// ApprovedBy goes with the release, so it holds for no other commit.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Diff is from before the commit was deployed, and Drift is the latest since.
	Diff  Comparison `json:"diff,omitzero"`
	Drift Comparison `json:"drift,omitzero"`
	// Failures counts those in a row, and Retry is when the next try is due.
	Failures int       `json:"failures,omitempty"`
	Retry    time.Time `json:"retry,omitzero"`
	// Reported is the phase that the Git host was last told of.
	Reported Phase `json:"reported,omitempty"`
}

// Comparison is what deploying a commit would change in Azure.
type Comparison struct {
	Time      time.Time   `json:"time"`
	Resources whatif.Diff `json:"resources,omitempty"`
	// Errors name the templates that ARM could not judge.
	Errors []string `json:"errors,omitempty"`
	// Content is the fingerprint of what was compared.
	Content string `json:"content,omitempty"`
}

// Unit is one template's deployment.
type Unit struct {
	Source       string `json:"source"`
	Name         string `json:"name"`
	Subscription bool   `json:"subscription,omitempty"`
	Fingerprint  string `json:"fingerprint"`
	// Attempt is written before the deployment is sent, and stays until its outcome is known.
	Attempt  string    `json:"attempt,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	Done     bool      `json:"done,omitempty"`
	// Ended is when it succeeded. It is kept until its noise has been learnt.
	Ended time.Time `json:"ended,omitzero"`
	// Resources are what it wrote, and Noise marks what what-if reported right afterwards.
	Resources []string `json:"resources,omitempty"`
	Noise     []string `json:"noise,omitempty"`
}

// Event is a line of history.
type Event struct {
	Time    time.Time `json:"time"`
	Commit  string    `json:"commit,omitempty"`
	Message string    `json:"message"`
}

// Paused reports whether a pause holds now.
func (s *State) Paused() bool {
	return s.Pause != nil && (s.Pause.Until.IsZero() || time.Now().Before(s.Pause.Until))
}

// Record adds to the history, unless it would repeat the last line.
func (s *State) Record(commit, message string) {
	if n := len(s.History); n > 0 && s.History[n-1].Commit == commit && s.History[n-1].Message == message {
		return
	}
	s.History = append(s.History, Event{time.Now().UTC(), commit, message})
	s.History = s.History[max(0, len(s.History)-mostHistory):]
}

// Move puts a release into a phase, and records that if it is new.
func (s *State) Move(r *Release, phase Phase, message string) {
	if r.Message = message; r.Phase == phase {
		return
	}
	if r.Phase, r.Since = phase, time.Now().UTC(); message != "" {
		message = ": " + message
	}
	s.Record(r.Commit, string(phase)+message)
}
