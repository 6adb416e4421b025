// Package kube is the kind of cluster that is reached through its API server, with a kubeconfig. It has the
// connection, the stamp and the checks of `fluxfleet doctor`. Package fluxclient has what concerns Flux's objects.
package kube

import (
	"context"
	"errors"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Kind implements cluster.Kind.
type Kind struct {
	// Env overrides variables of the process, for finding the kubeconfig and for its credential plugins.
	Env environ.Vars

	servers *throttle.Servers
}

// NewKind returns the kind. All of its connections to one API server share one limit on their requests.
func NewKind(env environ.Vars) Kind { return Kind{Env: env, servers: new(throttle.Servers)} }

// Open implements cluster.Kind.
func (k Kind) Open(_ context.Context, r *stacks.Resolved) (cluster.Cluster, error) {
	kubeconfig, _ := r.Kubeconfig()
	opened, err := k.Connect(r, kubeconfig)
	if err != nil {
		var problems problem.List
		problems.Include(problem.Path{r.Frozen.Traits().Key}, err)
		return nil, problems.Err()
	}
	return opened, nil
}

// Traits implements cluster.Kind.
func (Kind) Traits() cluster.Traits { return cluster.Traits{} }

// CompleteBuildInput adds nothing, because the sync stack's resources are Flux's own objects.
func (Kind) CompleteBuildInput(*diff.Input, *stacks.Resolved, []stacks.Resource) {}

// SignIns returns none, because a kubeconfig serves both sides.
func (Kind) SignIns(context.Context, *stacks.Resolved) []cluster.SignIn { return nil }

// MorePlugins implements cluster.Kind.
func (Kind) MorePlugins(*stacks.Resolved) []cluster.Plugin { return nil }

// ProviderEnv implements cluster.Kind.
func (Kind) ProviderEnv() (env environ.Vars, stop func(), err error) { return nil, func() {}, nil }

// Remedy implements cluster.Kind.
func (Kind) Remedy(failure error) string {
	switch {
	case errors.Is(failure, engine.ErrStoredVersions):
		return "run `flux migrate` on the cluster, and roll out again"
	case errors.Is(failure, engine.ErrFieldConflict):
		return "another tool manages this install; stop it from managing Flux, and set flux.force"
	default:
		return ""
	}
}
