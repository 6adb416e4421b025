package rulebook

import "time"

// Kind says what happened.
type Kind string

// The kinds of event.
const (
	Leased   Kind = "leased"
	Released Kind = "released"

	RunStarted Kind = "run-started"
	WavePassed Kind = "wave-passed"
	RunEnded   Kind = "run-ended"

	ClusterStarted Kind = "cluster-started"
	// ClusterChanging comes before the first write to one of a cluster's stacks.
	ClusterChanging Kind = "cluster-changing"
	ClusterFinished Kind = "cluster-finished"
	ClusterRemoved  Kind = "cluster-removed"
	// WaveRefused means that one of the wave's gates failed.
	WaveRefused Kind = "wave-refused"
	// WaveReopened means that a step found a change that the plan did not show.
	WaveReopened Kind = "wave-reopened"

	WaveApproved       Kind = "wave-approved"
	RunPaused          Kind = "run-paused"
	RunResumed         Kind = "run-resumed"
	RunAborted         Kind = "run-aborted"
	ClusterSkipped     Kind = "cluster-skipped"
	ClusterSuspended   Kind = "cluster-suspended"
	ClusterUnsuspended Kind = "cluster-unsuspended"
	ClusterUnlocked    Kind = "cluster-unlocked"
)

// Event is one entry of the record.
type Event struct {
	Kind Kind      `json:"kind"`
	At   time.Time `json:"at"`
	// By is who did it.
	By string `json:"by,omitempty"`

	Run     int    `json:"run,omitempty"`
	Wave    string `json:"wave,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Message is a gate's failure, or a person's reason.
	Message string `json:"message,omitempty"`

	Lease   *Lease   `json:"lease,omitempty"`   // Leased
	Plan    *Plan    `json:"plan,omitempty"`    // RunStarted
	Outcome RunState `json:"outcome,omitempty"` // RunEnded
	Change  *Change  `json:"change,omitempty"`  // ClusterChanging
	Result  *Result  `json:"result,omitempty"`  // ClusterFinished

	Safeguards *Safeguards  `json:"safeguards,omitempty"` // WaveReopened
	Unplanned  []Difference `json:"unplanned,omitempty"`  // WaveReopened
	// Found is the cluster's release as its step found it, if the plan has it otherwise. It comes with
	// ClusterChanging and ClusterFinished.
	Found *Release `json:"found,omitempty"`
}

// Lease is the right to change clusters. One driver holds it at a time. A workflow's has no
// host or process.
type Lease struct {
	Holder string    `json:"holder"`
	Host   string    `json:"host"`
	PID    int       `json:"pid"`
	Until  time.Time `json:"until"`
}

// Change is a write that is about to begin.
type Change struct {
	// Identity tells the real cluster from any other that its kubeconfig might come to point at.
	Identity string `json:"identity,omitempty"`
	// Kind is kubernetes, eks or aks.
	Kind string `json:"kind,omitempty"`
	// Forget names the fingerprints that no longer hold.
	Forget []string `json:"forget"`
	// Verified and Promoted are the cluster's, with digests, if the record has them in the first format.
	Verified *Target `json:"verified,omitempty"`
	Promoted *Target `json:"promoted,omitempty"`
}

// Result is how a cluster's step ended.
type Result struct {
	State   ClusterState `json:"state"`
	Message string       `json:"message,omitempty"`
	// Fingerprints are those that this step verified.
	Fingerprints map[string]string `json:"fingerprints,omitempty"`
	// Revisions are what the cluster was seen to run, by sync.
	Revisions map[string]string `json:"revisions,omitempty"`
}

// ClusterState is where a cluster stands in a run.
type ClusterState string

// The states of a cluster.
const (
	Pending  ClusterState = "pending"
	Updating ClusterState = "updating"
	Healthy  ClusterState = "healthy"
	// Unhealthy means that Flux was asked, and does not run the revision well.
	Unhealthy ClusterState = "unhealthy"
	// Unreachable means that there is no telling.
	Unreachable ClusterState = "unreachable"
	// NotApplied means that the change could not be written.
	NotApplied ClusterState = "failed"
	Skipped    ClusterState = "skipped"
	Suspended  ClusterState = "suspended"
)

// IsFailure reports whether the state counts against a wave.
func (s ClusterState) IsFailure() bool { return s == Unhealthy || s == Unreachable || s == NotApplied }

// RunState is where a run stands.
type RunState string

// The states of a run.
const (
	Running          RunState = "running"
	Succeeded        RunState = "succeeded"
	Failed           RunState = "failed"
	Aborted          RunState = "aborted"
	Paused           RunState = "paused"
	AwaitingApproval RunState = "awaiting-approval"
	Soaking          RunState = "soaking"
)
