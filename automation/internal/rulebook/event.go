package rulebook

import (
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// Kind is the type of an event.
type Kind string

// The kinds of event.
const (
	// Leased and Released concern a run's lease or, without a run, the fleet lock.
	Leased   Kind = "leased"
	Released Kind = "released"

	RunStarted Kind = "run-started"
	// WaveEntered means that the gates which come before a wave have passed.
	WaveEntered Kind = "wave-entered"
	WavePassed  Kind = "wave-passed"
	// RunSuperseded means that a newer run has taken the run's place.
	RunSuperseded Kind = "run-superseded"
	RunEnded      Kind = "run-ended"

	ClusterStarted Kind = "cluster-started"
	// ClusterChanging comes before the first write to one of a cluster's stacks.
	ClusterChanging Kind = "cluster-changing"
	// ClusterWritten means that a step has nothing more to write, and only waits for its syncs to become healthy.
	ClusterWritten Kind = "cluster-written"
	// ClusterDeferred means that a step has stopped before its write, and is pending again.
	ClusterDeferred Kind = "cluster-deferred"
	ClusterFinished Kind = "cluster-finished"
	ClusterRemoved  Kind = "cluster-removed"
	// GateFailed means that one of the wave's gates failed.
	GateFailed Kind = "wave-refused"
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
	WindowsIgnored     Kind = "windows-ignored"
	FleetFrozen        Kind = "fleet-frozen"
	FleetUnfrozen      Kind = "fleet-unfrozen"
)

// Event is one entry of the run record.
type Event struct {
	Kind Kind      `json:"kind"`
	At   time.Time `json:"at"`
	// By is who caused the event.
	By string `json:"by,omitempty"`

	Run     int    `json:"run,omitempty"`
	Wave    string `json:"wave,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Message is why a gate or the run failed, or the reason that an operator gave for a command.
	Message string `json:"message,omitempty"`

	Lease     *Lease   `json:"lease,omitempty"`     // Leased
	Plan      *Plan    `json:"plan,omitempty"`      // RunStarted
	Outcome   RunState `json:"outcome,omitempty"`   // RunEnded
	Change    *Change  `json:"change,omitempty"`    // ClusterChanging
	Result    *Result  `json:"result,omitempty"`    // ClusterFinished
	Successor int      `json:"successor,omitempty"` // RunSuperseded
	Output    string   `json:"output,omitempty"`    // GateFailed: what the gate printed, masked
	Freeze    *Freeze  `json:"freeze,omitempty"`    // FleetFrozen, FleetUnfrozen
	// Gates holds, for WaveEntered, WavePassed and GateFailed, the results of the gates that have just run.
	Gates []runplan.GateResult `json:"gates,omitempty"`
	// Migrated holds, for RunStarted, the clusters that the record has in its first format, with digests added.
	Migrated map[string]Cluster `json:"migrated,omitempty"`

	Safeguards *Safeguards          `json:"safeguards,omitempty"` // WaveReopened
	Unplanned  []desired.Difference `json:"unplanned,omitempty"`  // WaveReopened
	// Found is the cluster's release as its step found it, if that differs from the plan. It is set for
	// ClusterChanging and ClusterFinished.
	Found *desired.Release `json:"found,omitempty"`
}

// Lease is one driver's right to work on a run, or on the whole fleet. Host and PID are empty if a workflow holds it.
type Lease struct {
	Holder string    `json:"holder"`
	Host   string    `json:"host"`
	PID    int       `json:"pid"`
	Until  time.Time `json:"until"`
}

// Change is a write that is about to begin.
type Change struct {
	// Identity identifies the actual cluster, so that a kubeconfig that later points at another one is detected.
	Identity string `json:"identity,omitempty"`
	// Kind is kubernetes, eks or aks.
	Kind string `json:"kind,omitempty"`
	// Forget names the fingerprints that the write invalidates.
	Forget []string `json:"forget"`
	// Verified and Promoted replace the cluster's targets of those names if the record has them in the
	// first format. They are the same targets with digests added.
	Verified *Target `json:"verified,omitempty"`
	Promoted *Target `json:"promoted,omitempty"`
}

// Result is how a cluster's step ended.
type Result struct {
	State   ClusterState `json:"state"`
	Message string       `json:"message,omitempty"`
	// Fingerprints holds the digest of each stack that this step verified.
	Fingerprints map[string]string `json:"fingerprints,omitempty"`
	// Revisions are the revisions that the cluster was seen to run, by sync.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Pins holds the revision of each pin that the step moved, by its name.
	Pins map[string]string `json:"pins,omitempty"`
}

// ClusterState is a cluster's status in a run.
type ClusterState string

// The states of a cluster.
const (
	Pending  ClusterState = "pending"
	Updating ClusterState = "updating"
	Healthy  ClusterState = "healthy"
	// Unhealthy means that the health check reached the cluster, and the revision is not healthy there.
	Unhealthy ClusterState = "unhealthy"
	// Unreachable means that the cluster's health could not be determined.
	Unreachable ClusterState = "unreachable"
	// NotApplied means that the change could not be written.
	NotApplied ClusterState = "failed"
	Skipped    ClusterState = "skipped"
	Suspended  ClusterState = "suspended"
)

// IsFailure reports whether the state counts against a wave.
func (s ClusterState) IsFailure() bool { return s == Unhealthy || s == Unreachable || s == NotApplied }

// RunState is a run's status.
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
	Superseded       RunState = "superseded"
	Queued           RunState = "queued"
	AwaitingWindow   RunState = "awaiting-window"
	Frozen           RunState = "frozen"
)
