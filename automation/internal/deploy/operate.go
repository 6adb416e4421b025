package deploy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// connect reaches a cluster that has been rolled out to, as its last written release describes it. It needs none of
// the cluster's secrets. If only the connection fails, the description is returned for masking the error.
func (d *Deployer) connect(ctx context.Context, known rulebook.Cluster, sources stacks.Sources) (*releases.Resolved, cluster.Connection, error) {
	r, err := d.Releases.ResolveAccess(ctx, known.Target, sources)
	if err != nil {
		return nil, cluster.Connection{}, err
	}
	connection, err := d.Clusters.Connect(ctx, r.Resolved, known)
	return r, connection, err
}

// CheckHealth checks a cluster against the release that was last written to it, and gives it some time to become
// healthy. It changes nothing.
func (d *Deployer) CheckHealth(ctx context.Context, known rulebook.Cluster, sources stacks.Sources, timeout time.Duration) rulebook.Result {
	return d.Inspect(ctx, known, sources, timeout, false).Result
}

// Inspect is CheckHealth with more detail. The detail takes more requests, so it is optional.
func (d *Deployer) Inspect(ctx context.Context, known rulebook.Cluster, sources stacks.Sources, timeout time.Duration, withTree bool) releases.Inspection {
	r, connection, err := d.connect(ctx, known, sources)
	if err != nil {
		return releases.Inspection{Result: rulebook.Result{State: rulebook.Unreachable, Message: r.Message(err.Error())}}
	}
	want := r.Want()
	want.WithTree = withTree
	found := health.Await(ctx, connection.HealthCheck(want), timeout, nil)
	if found.Verdict == health.Healthy && len(found.Held) > 0 { // those syncs have gate: false
		found.Message = "sync " + strings.Join(found.Held, ", ") + " " + health.OnHold
	}
	if !withTree {
		return releases.Inspection{Result: r.Result(found)}
	}
	r.MaskTree(found.Tree)
	inspection := releases.Inspection{Result: r.Result(found), Tree: found.Tree, FluxVersion: r.Message(found.FluxVersion)}
	for _, follower := range r.Tree.Followers(want.Syncs) {
		inspection.Following = append(inspection.Following, follower.String())
	}
	return inspection
}

// Suspend stops Flux from applying a cluster's syncs or, if suspend is false, resumes it.
func (d *Deployer) Suspend(ctx context.Context, known rulebook.Cluster, suspend bool) error {
	r, connection, err := d.connect(ctx, known, d.NewSources())
	if err == nil {
		err = connection.Suspend(ctx, r.Want(), suspend)
	}
	if err == nil {
		return nil
	}
	operation := "suspend"
	if !suspend {
		operation = "resume"
	}
	return fmt.Errorf("cluster %s: cannot %s Flux: %s", known.Target.Cluster, operation, r.Message(err.Error()))
}

// Unlock removes Pulumi's locks on all of a cluster's stacks.
func Unlock(ctx context.Context, session Session, clusterName string) error {
	for _, part := range state.Parts() {
		err := session.Engine.Unlock(ctx, state.StackName(clusterName, part))
		if err != nil && !errors.Is(err, engine.ErrNoStack) {
			return err
		}
	}
	return appendEvent(ctx, session, rulebook.Event{Kind: rulebook.ClusterUnlocked, Cluster: clusterName})
}

func appendEvent(ctx context.Context, session Session, event rulebook.Event) error {
	return session.Journal.Decide(ctx, func(*rulebook.State) (*rulebook.Event, error) { return &event, nil })
}
