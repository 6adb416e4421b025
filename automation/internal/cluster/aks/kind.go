// Package aks is the kind of cluster that is reached through Azure Resource Manager (ARM): an AKS or Arc cluster
// with the Flux extension. It has the checks before a write, the steps that Pulumi cannot take, and a health check
// of what the cluster's agent reports to ARM.
package aks

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// writeAllowance is the time that ARM may take for one write, such as installing the extension.
const writeAllowance = time.Hour

// Kind implements cluster.Kind.
type Kind struct{ accounts *accounts }

// NewKind returns the kind, which signs in to Azure with the variables in env. It does that only for a cluster, so a
// fleet without such clusters needs no Azure credentials.
func NewKind(env environ.Vars) Kind {
	return Kind{&accounts{env: env, bySubscription: map[string]*account{}}}
}

// Open implements cluster.Kind.
func (k Kind) Open(ctx context.Context, r *stacks.Resolved) (cluster.Cluster, error) {
	opened, err := open(ctx, k.accounts, r)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Traits implements cluster.Kind.
func (Kind) Traits() cluster.Traits {
	return cluster.Traits{ProxyAPI: "ARM", WriteAllowance: writeAllowance}
}

// CompleteBuildInput adds the objects that the extension creates for each configuration.
func (Kind) CompleteBuildInput(in *diff.Input, r *stacks.Resolved, syncStack []stacks.Resource) {
	multiTenancy := r.Frozen.AKS.Extension.MultiTenancy
	in.MultiTenancy = r.ManagesFlux() && (multiTenancy == nil || *multiTenancy)
	for _, o := range extensionObjects(syncStack) {
		in.Managed = append(in.Managed, &object.Manifest{Object: o})
	}
}

// MorePlugins implements cluster.Kind. Only version 3 of the provider can write the source of a GitHub App.
func (Kind) MorePlugins(r *stacks.Resolved) []cluster.Plugin {
	for _, sync := range r.Syncs() {
		if sync.Git != nil && (sync.Git.GitHubApp != nil || sync.Git.Provider == "github") {
			return []cluster.Plugin{{Name: "azure-native", Version: azure.ProviderV3}}
		}
	}
	return nil
}

// Remedy implements cluster.Kind.
func (Kind) Remedy(failure error) string {
	return cmp.Or(cluster.AdoptionRemedy(failure), azure.Remedy(failure.Error()))
}

// Live returns nil, because ARM does not show the objects in a cluster.
func (*Cluster) Live() (*live.Cluster, error) { return nil, nil }

// BeforeApply decides which existing resources the stack must import. Before the sync stack's update, it also
// deletes the configurations that are no longer wanted.
func (c *Cluster) BeforeApply(ctx context.Context, stack cluster.Stack, r *stacks.Resolved) (*stacks.Resolved, error) {
	if err := c.account.checkProvider(ctx); err != nil {
		return nil, err
	}
	state, err := readState(ctx, stack)
	if err != nil {
		return nil, err
	}
	if stack.Part == fleetstack.Flux {
		mustImport, err := c.mustImportExtension(ctx, state)
		if err != nil {
			return nil, err
		}
		return r.Adopting(mustImport, nil), nil
	}
	earlier, err := stack.Earlier(ctx)
	if err != nil {
		return nil, err
	}
	mustImport, err := c.prepareSyncs(ctx, state, earlier)
	if err != nil {
		return nil, err
	}
	return r.Adopting(false, mustImport), nil
}

// PrecreateCRDs does nothing, because the extension installs Flux.
func (*Cluster) PrecreateCRDs(context.Context, *stacks.Resolved) {}

// HastenNewObjects does nothing, because ARM cannot request a reconcile.
func (*Cluster) HastenNewObjects(context.Context, gitops.Syncs) {}

// BeforeRemoval deletes the configurations, which the stack retains.
func (c *Cluster) BeforeRemoval(ctx context.Context, stack cluster.Stack) error {
	if err := c.account.checkProvider(ctx); err != nil {
		return err
	}
	state, err := readState(ctx, stack)
	if err != nil {
		return err
	}
	earlier, err := stack.Earlier(ctx)
	if err != nil {
		return err
	}
	return c.removeSyncs(ctx, state, earlier)
}

func readState(ctx context.Context, stack cluster.Stack) (stackState, error) {
	resources, err := stack.Resources(ctx)
	if err != nil {
		return nil, err
	}
	state := stackState{}
	for _, r := range resources {
		id := strings.ToLower(r.ID)
		if r.Type != azure.GenericToken || state[id] == "" { // a write with a scope leaves the generic one beside its successor
			state[id] = r.Type
		}
	}
	return state, nil
}
