package workspace

import (
	"context"
	"errors"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// connectTimeout is how long a build waits for a cluster to respond. The deploy step waits longer.
const connectTimeout = 5 * time.Second

// signInAllowance is added for a cluster in a cloud, where signing in runs the cloud's command several times.
const signInAllowance = 40 * time.Second

// Access is what this machine can read of a cluster.
type Access struct {
	// Live is nil if the cluster's objects cannot be read, and WhyNot then says why.
	Live   *live.Cluster
	WhyNot string
	// Identity is set if the cluster responded.
	Identity string
}

// Connect returns the access to a cluster. It fails if the cluster is not the one that the record has under its name.
func (w *Workspace) Connect(ctx context.Context, r *stacks.Resolved, known rulebook.Cluster) (Access, error) {
	if !releases.ReachableLocally(r.Frozen) {
		return Access{WhyNot: OnlyWorkersReach(r.Frozen.TaskQueue)}, nil
	}
	if api := w.clusters.Of(r).Traits().ProxyAPI; api != "" {
		return Access{WhyNot: "it is reached only through " + api}, nil
	}

	timeout := connectTimeout
	if r.CloudID() != "" {
		timeout += signInAllowance
	}
	connecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	connection, err := w.clusters.Connect(connecting, r, known)
	access := Access{Identity: connection.Identity}
	if errors.Is(err, cluster.ErrUnreachable) {
		access.WhyNot = err.Error()
		return access, ctx.Err()
	}
	if err != nil {
		return access, err
	}
	access.Live, err = connection.Live()
	if access.Live != nil {
		access.Live.Share(w.discoveries, r.Name)
	}
	return access, err
}

// OnlyWorkersReach says why this machine cannot read a cluster on a task queue.
func OnlyWorkersReach(queue string) string {
	return "only the workers of task queue " + queue + " reach it"
}
