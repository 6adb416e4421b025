// Package report defines what a driver reports of a fleet's runs and clusters. The package rollout has each of its types and
// constants under the same name.
package report

import "time"

// Status is a run, and the state of each cluster.
type Status struct {
	// Run is the run that an operation worked on. Otherwise it is the newest open run or, if none is open, the latest. It is nil
	// if there has been none.
	Run *Run `json:"run" jsonschema:"nullable"`
	// Runs are all the open runs, oldest first.
	Runs []Run `json:"runs,omitempty"`
	// RollbackDue are the IDs of the failed runs whose automatic rollback has not started. Continuing such a run starts it.
	RollbackDue []string `json:"rollbackDue,omitempty"`
	// Freezes are those that are in force.
	Freezes []Freeze `json:"freezes,omitempty"`
	// Version changes when someone pauses, freezes, suspends or unsuspends, and when a wave needs a new approval. See rollout.IfVersion.
	Version string `json:"version"`
	// Clusters are in the order of their waves.
	Clusters []ClusterStatus `json:"clusters"`
}

// Run is one pass over the fleet.
type Run struct {
	// ID identifies the run within its fleet.
	ID string `json:"id"`
	// State is the run's state.
	State RunState `json:"state"`
	// Syncs are its scope. There are none if that is everything.
	Syncs []string `json:"syncs,omitempty"`
	// Request is the flags that it was started with.
	Request string `json:"request,omitempty"`
	// Wave is the first wave that has not passed.
	Wave string `json:"wave,omitempty"`
	// Message says why it failed, if the cause is not a cluster. It also names the freeze, the window or the other run that it
	// waits for, or the run that has superseded it.
	Message string `json:"message,omitempty"`
	// GateOutput is the end of what the gate that failed it printed, with secrets masked.
	GateOutput string `json:"gateOutput,omitempty"`
	// Followed says that a newer run has started whose scope overlaps its own.
	Followed bool `json:"followed,omitempty"`
	// Rollback says that it undoes an earlier run.
	Rollback bool `json:"rollback,omitempty"`
	// Notes say what was left unchecked or is not predicted, and what a rollback does and does not restore.
	Notes []string `json:"notes,omitempty"`
	// SoakEnds is set while a wave soaks.
	SoakEnds time.Time `json:"soakEnds,omitzero"`
	// HeldUntil is when the window that it waits for opens, or when its freeze expires.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// By is who started it, and PausedBy who has paused it.
	By       string `json:"by,omitempty"`
	PausedBy string `json:"pausedBy,omitempty"`
	// Started and Ended are its times. Ended is zero while it is unfinished.
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
}

// RunState is the state of a run. Later releases may add states.
type RunState string

// The states of a run.
const (
	// Running means that a process is working on it.
	Running RunState = "running"
	// Interrupted means that it is unfinished, and no process is working on it. A rollout resumes it.
	Interrupted RunState = "interrupted"
	// Succeeded means that every wave passed.
	Succeeded RunState = "succeeded"
	// Failed means that a wave did not pass.
	Failed RunState = "failed"
	// Aborted means that a person ended it.
	Aborted RunState = "aborted"
	// Superseded means that a newer run has taken its place.
	Superseded RunState = "superseded"
	// Queued means that it waits for another run to leave a wave or a cluster.
	Queued RunState = "queued"
	// Paused, AwaitingApproval, AwaitingWindow, Frozen and Soaking say what else it waits for.
	AwaitingWindow   RunState = "awaiting-window"
	Frozen           RunState = "frozen"
	Paused           RunState = "paused"
	AwaitingApproval RunState = "awaiting-approval"
	Soaking          RunState = "soaking"
)

// ClusterStatus is the state of one cluster.
type ClusterStatus struct {
	// Name is the cluster's name.
	Name string `json:"name"`
	// Wave is its wave. It is empty for a cluster that has left the fleet.
	Wave string `json:"wave"`
	// State is its state.
	State ClusterState `json:"state"`
	// Health is the result of the health check that Status or a portal ran: Healthy, Unhealthy or Unreachable. It differs
	// from State where a healthy cluster is still pending or was skipped, and while a run changes it.
	Health ClusterState `json:"health,omitempty"`
	// CheckedAt is when that check ran.
	CheckedAt time.Time `json:"checkedAt,omitzero"`
	// Notes say what Status could not check, and which pinned commit its repository has lost.
	Notes []string `json:"notes,omitempty"`
	// Revisions are the commits or digests that it was last seen to run, by sync. One that is being written is missing.
	Revisions map[string]string `json:"revisions"`
	// Pins are the commits, digests and versions of nested sources, charts and values that were last written to it.
	Pins map[string]string `json:"pins,omitempty"`
	// Following names what Flux updates on it without a run, each with the reason. Only Status sets it.
	Following []string `json:"following,omitempty"`
	// Message gives the cause of any state other than Healthy. It contains no secret.
	Message string `json:"message"`
	// Changed says that the run wrote to it.
	Changed bool `json:"changed"`
	// Seconds is how long its step in that run took.
	Seconds float64 `json:"seconds,omitempty"`
}

// ClusterState is the state of a cluster. Later releases may add states.
type ClusterState string

// The states of a cluster.
const (
	// Pending means that no run has reached it, or that the unfinished run has not reached it yet.
	Pending ClusterState = "pending"
	// Updating means that a run is changing it.
	Updating ClusterState = "updating"
	// Healthy means that it runs its revision and values, and that everything which Flux applied is ready.
	Healthy ClusterState = "healthy"
	// Unhealthy means that it responded, and is not healthy.
	Unhealthy ClusterState = "unhealthy"
	// Unreachable means that its health could not be determined.
	Unreachable ClusterState = "unreachable"
	// NotApplied means that the change could not be written.
	NotApplied ClusterState = "failed"
	// Skipped means that a person excluded it from the latest run.
	Skipped ClusterState = "skipped"
	// Suspended means that Flux is suspended on it, until Unsuspend.
	Suspended ClusterState = "suspended"
	// Unlisted means that it is no longer in the fleet file, and still has Flux.
	Unlisted ClusterState = "unlisted"
)

// Freeze keeps rollouts from starting on some clusters.
type Freeze struct {
	// Select is the label selector of those clusters. It is empty for the whole fleet.
	Select string `json:"select,omitempty"`
	// Reason, By and Since say why it was made, by whom and when.
	Reason string    `json:"reason"`
	By     string    `json:"by"`
	Since  time.Time `json:"since"`
	// Until is when it expires. It is zero if it does not.
	Until time.Time `json:"until,omitzero"`
}
