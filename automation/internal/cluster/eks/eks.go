// Package eks is the kind of cluster that the key eks describes. It is a Kubernetes cluster whose kubeconfig,
// unless the description gives one, is looked up in AWS.
package eks

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Kind implements cluster.Kind.
type Kind struct{ kube.Kind }

// NewKind returns the kind, which signs in to AWS with the variables in env.
func NewKind(env environ.Vars) Kind { return Kind{kube.Kind{Env: env}} }

// Open implements cluster.Kind.
func (k Kind) Open(ctx context.Context, r *stacks.Resolved) (cluster.Cluster, error) {
	if kubeconfig, _ := r.Kubeconfig(); kubeconfig != (fleetstack.Kubeconfig{}) {
		return k.Kind.Open(ctx, r)
	}
	return &lazyCluster{Cluster: new(kube.Cluster), env: k.Env, resolved: r}, nil
}

// lazyCluster is a cluster that has no connection until Identify has looked up its kubeconfig in AWS.
type lazyCluster struct {
	*kube.Cluster
	env      environ.Vars
	resolved *stacks.Resolved
}

func (c *lazyCluster) Identify(ctx context.Context) (string, error) {
	arn, err := amazon.Cluster.Parse(c.resolved.CloudID())
	if err != nil {
		return "", err
	}
	kubeconfig, err := amazon.Connect(ctx, c.env, arn, c.resolved.Frozen.EKS.Profile)
	if err != nil {
		return "", err
	}
	connected, err := kube.New(c.resolved, fleetstack.Kubeconfig{Text: kubeconfig}, c.env)
	if err != nil {
		return "", err
	}
	c.Cluster = connected
	return connected.Identify(ctx)
}
