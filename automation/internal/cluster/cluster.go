// Package cluster is the seam between the driver and the kinds of cluster. It covers everything that the driver
// does to a cluster other than running Pulumi. Each subpackage implements it for one kind, and package kinds
// lists them.
package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Kind is one kind of cluster. Only SignIns uses the network.
type Kind interface {
	// Open returns the cluster that a description refers to. Its error may be a problem in the description.
	Open(ctx context.Context, r *stacks.Resolved) (Cluster, error)
	// Traits says how the driver must treat clusters of the kind.
	Traits() Traits
	// CompleteBuildInput adds what the cluster's Flux would also get, beyond the Kubernetes objects among the
	// resources of the sync stack.
	CompleteBuildInput(in *diff.Input, r *stacks.Resolved, syncStack []stacks.Resource)
	// Remedy returns what a user can do about a failed Pulumi update, or "".
	Remedy(failure error) string
	// SignIns says, for `fluxfleet doctor`, who fluxfleet and Pulumi's provider sign in to the cluster's cloud as. It
	// is called for many clusters at once, and asks the cloud once for each set of credentials.
	SignIns(ctx context.Context, r *stacks.Resolved) []SignIn
	// MorePlugins returns the further versions of providers that a cluster needs, besides the description's Plugins.
	MorePlugins(r *stacks.Resolved) []Plugin
	// ProviderEnv returns the variables with which the kind's provider signs in during one Pulumi operation, if it needs any.
	// They work until stop is called.
	ProviderEnv() (env environ.Vars, stop func(), err error)
}

// SignIn is the identity that one side, fluxfleet or a Pulumi provider, has in a cloud.
type SignIn struct {
	// Subject names the cloud and the side, such as "AWS sign-in of fluxfleet".
	Subject string
	// Identity names the principal, and where its credentials come from. It holds no secret.
	Identity string
	// Err says why this side cannot sign in, or must not sign in like this.
	Err error
}

// Traits are the facts about a kind that the driver needs. The zero value suits a plain Kubernetes cluster.
type Traits struct {
	// ProxyAPI names the API through which the cluster is reached, if that is not its API server. The plan cannot
	// compare with the live objects of such a cluster, and a write that times out there says nothing about Flux.
	ProxyAPI string
	// WriteAllowance is added to the timeout of each Pulumi update.
	WriteAllowance time.Duration
}

// Cluster is one cluster, as its description would write it. Identify must succeed before any other method is
// called, except Preflight.
type Cluster interface {
	// Identify checks that the cluster responds, and returns an ID that no other cluster has. The ID is empty
	// if the account may not read it.
	Identify(ctx context.Context) (string, error)
	// Preflight reports, as problems in the description, why a write would fail or do harm. With takeOver, what
	// another fleet has written counts as ours.
	Preflight(ctx context.Context, earlier Earlier, takeOver bool) error
	// Diagnose checks, for `fluxfleet doctor`, the account's permissions and any Flux that the fleet did not
	// install. rolledOut says that the fleet has written to the cluster before.
	Diagnose(ctx context.Context, rolledOut bool) (Advice, error)

	// Stamp records on the cluster the ID of the fleet state that manages it. An empty ID removes the stamp.
	// It returns ErrOtherState if another state's stamp is there, unless takeOver is set.
	Stamp(ctx context.Context, stateID string, takeOver bool) error
	// BeforeApply prepares the cluster for the update of one stack, and returns the description to update it with.
	BeforeApply(ctx context.Context, stack Stack, r *stacks.Resolved) (*stacks.Resolved, error)
	// PrecreateCRDs creates the CRDs of the flux stack, which makes its first update faster. It changes none that exists.
	// It ignores failures, because that update meets and reports them.
	PrecreateCRDs(ctx context.Context, r *stacks.Resolved)
	// HastenNewObjects makes Flux reconcile the objects of some syncs as soon as they are created. It returns when the
	// context ends, or earlier, and ignores failures.
	HastenNewObjects(ctx context.Context, syncs gitops.Syncs)
	// BeforeRemoval prepares the cluster for the deletion of its sync stack's resources.
	BeforeRemoval(ctx context.Context, stack Stack) error

	// HealthCheck returns a function that checks the cluster's health once at each call.
	HealthCheck(want health.Want) health.Check
	// Live returns a connection for reading the cluster's objects and for dry runs, or nil if there is none.
	Live() (*live.Cluster, error)
	// ConfigurationDrift returns, for a cluster without Live, a diff of what can be read of the syncs.
	ConfigurationDrift(ctx context.Context) ([]string, error)

	// Hold keeps Flux from applying some syncs while they are written, and returns once none is being applied.
	Hold(ctx context.Context, timeout time.Duration, syncs ...gitops.Syncs) error
	// LiftHold lifts the hold from each Kustomization that can now apply only what is wanted, and returns the syncs
	// that still have some on hold. A nested Kustomization's turn comes when its parent has applied.
	LiftHold(ctx context.Context, want health.Want) (stillHeld []string, err error)
	// Suspend stops Flux from applying the syncs during an incident or, if suspend is false, resumes it.
	Suspend(ctx context.Context, want health.Want, suspend bool) error
}

// Stack is one of a cluster's Pulumi stacks, just before it is updated.
type Stack struct {
	Part fleetstack.Part
	// Resources reads the stack's state. It returns none if the stack does not exist.
	Resources func(ctx context.Context) ([]engine.Resource, error)
	Earlier   Earlier
}

// Earlier loads the descriptions of the releases that may have written what a cluster runs, the latest first.
type Earlier func(ctx context.Context) ([]*stacks.Resolved, error)

// Advice is what `fluxfleet doctor` says about a Flux that the fleet did not install. The zero value says nothing.
type Advice struct {
	Message string
	// BlocksRollout says that a rollout would fail, or would harm that Flux.
	BlocksRollout bool
}

// ErrOtherState means that the cluster has the stamp of another fleet's state.
var ErrOtherState = errors.New("another fluxfleet state manages this cluster; roll out from there or, if that state is lost, add --take-over")
