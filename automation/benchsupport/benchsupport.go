// Package benchsupport gives the benchmark in tests/bench the parts of the driver that it measures with, and the
// command's tests its fakes. Go lets only packages under automation import those. No product code imports this package, and it
// may change in any release.
package benchsupport

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/fake"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/seams"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Fakes are fake clusters and a fake Pulumi, on which all that takes time is the driver and the Pulumi programs.
type Fakes struct{ set seams.Set }

// NewFakes returns empty clusters without stacks.
func NewFakes() Fakes { return Fakes{set: fake.NewKind().Seams(nil)} }

// Context returns a context in which rollout.Open uses the fakes.
func (f Fakes) Context(ctx context.Context) context.Context { return seams.With(ctx, f.set) }

// PulumiSettings returns the variables with which the driver makes Pulumi faster, in a first install or in any other update.
func PulumiSettings(isFirstInstall bool) map[string]string {
	settings := engine.Tuning()
	if isFirstInstall {
		settings[engine.SkipCheckpointsVariable] = "true"
	}
	return settings
}

// Cluster is a real cluster, with one sync pinned to a commit as a rollout would pin it.
type Cluster struct {
	*stacks.Resolved
	// Client reaches the cluster's API server.
	Client dynamic.Interface

	connection *kube.Cluster
	want       health.Want
}

// Connect pins a sync of a cluster's description to a commit on main, and connects to the cluster.
func Connect(ctx context.Context, name string, description stacks.Cluster, syncName, commit string) (*Cluster, error) {
	target := &rulebook.Target{Cluster: name}
	target.Revisions = map[string]desired.Revision{syncName: {Hash: commit, Branch: "main"}}
	r, err := pin.Apply(description, target.Revisions).Resolve(ctx, name, stacks.Sources{})
	if err != nil {
		return nil, err
	}
	kubeconfig, _ := r.Kubeconfig()
	connection, err := kube.NewKind(nil).Connect(r, kubeconfig)
	if err != nil {
		return nil, err
	}
	want := (&releases.Resolved{Resolved: r, Target: target}).Want()
	want.AllowWrites = true
	return &Cluster{Resolved: r, Client: connection.Client, connection: connection, want: want}, nil
}

// AwaitHealthy runs the driver's own health check, so that every side of the benchmark waits for the same thing.
func (c *Cluster) AwaitHealthy(ctx context.Context) error {
	report := health.Await(ctx, c.connection.HealthCheck(c.want), 5*time.Minute, nil)
	if report.Verdict != health.Healthy {
		return fmt.Errorf("%s: %s", c.Name, report)
	}
	return nil
}
