// Package state stores the agent's state, and the promotion record that it publishes for later environments. The
// JSON form of these types is a stored format.
package state

import (
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

const (
	stateFile  = "state.json"
	maxHistory = 50
)

// State is everything that the agent stores. It is a single document, so that each conditional write also proves
// that the writer still holds the lease and has seen any pause.
type State struct {
	Header
	// Target is the ID of the resource group or subscription. An agent with another target rejects this state.
	Target string `json:"target"`
	// Key is the HMAC key for fingerprints, so that they are not plain hashes of secrets.
	Key   string `json:"key"`
	Lease Lease  `json:"lease,omitzero"`
	Pause *Pause `json:"pause,omitempty"`
	// SyncsRequested counts the syncs that users have requested. SyncsHandled is the value that it had when the
	// last finished sync began.
	SyncsRequested int `json:"asked"`
	SyncsHandled   int `json:"answered"`
	// LastRequestedSync is the result of the last sync that handled a request.
	LastRequestedSync SyncResult `json:"lastRequestedSync,omitzero"`
	// Synced is when the last sync ended, and Error is why it failed, if it did.
	Synced time.Time `json:"synced,omitzero"`
	Error  string    `json:"error,omitempty"`

	// Current is the commit that is deployed or being deployed. Next is a later commit that is held back.
	Current *Release `json:"current,omitempty"`
	Next    *Release `json:"next,omitempty"`
	// Units are the current commit's templates.
	Units []Unit `json:"units,omitempty"`
	// Inventory holds the IDs of the resources that the agent has deployed and still manages.
	Inventory []string `json:"inventory,omitempty"`
	// SecretPlaces are the properties that any commit has written a secret to. None is ever dropped, because a
	// secret can remain there after a failed deployment, a removal from the repository or a manual rollback.
	SecretPlaces secrettrace.Places `json:"secretPlaces,omitempty"`
	// Revisions has the latest known revision of each app, by resource ID.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Runs are the commits that have been healthy here, oldest first.
	Runs []Run `json:"runs,omitempty"`
	// Promoted is the Began time of the run that was last promoted from the earlier environment. No older run
	// is promoted after it.
	Promoted time.Time `json:"promoted,omitzero"`
	History  []Event   `json:"history,omitempty"`
}

// Lease gives one replica the exclusive right to deploy.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
	// SyncsRequested is the value that State.SyncsRequested had when the holder's sync began.
	SyncsRequested int `json:"asked,omitempty"`
}

// SyncResult is how a sync ended.
type SyncResult struct {
	Ended time.Time `json:"ended"`
	// Failed is true if the sync could not finish.
	Failed bool `json:"failed,omitempty"`
}

// Pause stops every write to Azure.
type Pause struct {
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	Since  time.Time `json:"since"`
	// Until is zero for a pause that lasts until someone resumes.
	Until time.Time `json:"until,omitzero"`
}

// Phase is the stage that a commit has reached.
type Phase string

// The phases of the next commit.
const (
	Invalid   Phase = "invalid"
	Soaking   Phase = "soaking"
	Waiting   Phase = "waiting"
	Scheduled Phase = "scheduled"
)

// The phases of the current commit.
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
	// ApprovedBy is stored with the release, so an approval applies to no other commit.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Diff is the what-if result from before the commit was deployed, and Drift is the latest result since then.
	Diff  Comparison `json:"diff,omitzero"`
	Drift Comparison `json:"drift,omitzero"`
	// Failures counts consecutive failed deployments, and Retry is when the next attempt is due.
	Failures int       `json:"failures,omitempty"`
	Retry    time.Time `json:"retry,omitzero"`
	// Reported is the phase that was last posted to the Git host as a commit status.
	Reported Phase `json:"reported,omitempty"`
}

// FullyDeployed reports whether all the templates of the current release have been deployed.
func (r *Release) FullyDeployed() bool { return r.Phase != Deploying && r.Phase != Failed }

// Comparison is what deploying a commit would change in Azure.
type Comparison struct {
	Time      time.Time   `json:"time"`
	Resources whatif.Diff `json:"resources,omitempty"`
	// Errors has an entry for each template for which what-if failed.
	Errors []string `json:"errors,omitempty"`
	// Content is the digest of the templates and parameters that were compared.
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
	// Ended is when the deployment succeeded. It is cleared once its noise has been learnt.
	Ended time.Time `json:"ended,omitzero"`
	// Resources are the IDs that the deployment wrote. Noise identifies what what-if still reported right afterwards.
	Resources []string `json:"resources,omitempty"`
	Noise     []string `json:"noise,omitempty"`
}

// Event is a line of history.
type Event struct {
	Time    time.Time `json:"time"`
	Commit  string    `json:"commit,omitempty"`
	Message string    `json:"message"`
}

// SyncPending reports whether a user has requested a sync that has not finished yet.
func (s *State) SyncPending() bool { return s.SyncsRequested > s.SyncsHandled }

// Paused reports whether a pause is in effect now.
func (s *State) Paused() bool {
	return s.Pause != nil && (s.Pause.Until.IsZero() || time.Now().Before(s.Pause.Until))
}

// Record adds an event to the history, unless it would repeat the last one.
func (s *State) Record(commit, message string) {
	if len(s.History) > 0 {
		last := s.History[len(s.History)-1]
		if last.Commit == commit && last.Message == message {
			return
		}
	}
	s.History = append(s.History, Event{time.Now().UTC(), commit, message})
	s.History = s.History[max(0, len(s.History)-maxHistory):]
}

// SetPhase sets a release's phase and message. If the phase changes, it records that in the history.
func (s *State) SetPhase(r *Release, phase Phase, message string) {
	r.Message = message
	if r.Phase == phase {
		return
	}
	r.Phase = phase
	r.Since = time.Now().UTC()
	event := string(phase)
	if message != "" {
		event += ": " + message
	}
	s.Record(r.Commit, event)
}
