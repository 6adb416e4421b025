package deploy

import (
	"context"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// These only make a cluster's first install faster. Whatever fails in them, the updates meet and report.

// installSkipsCheckpoints reports whether a cluster's first install stores its state only at the end. Each checkpoint would
// hold all of Flux's CRDs. But a cloud resource must reach the state as soon as it exists.
func installSkipsCheckpoints(r *stacks.Resolved) bool { return !r.Frozen.Traits().HasCloudResources }

// precreate creates the flux stack and Flux's CRDs, and starts to create the sync stack. The caller must wait for that.
func (s *step) precreate(ctx context.Context, r *stacks.Resolved) (wait func()) {
	var tasks sync.WaitGroup
	tasks.Go(func() { s.connection.PrecreateCRDs(ctx, r) })
	s.session.Engine.PrecreateStack(ctx, state.StackName(r.Name, fleetstack.Flux))
	tasks.Wait()
	tasks.Go(func() { s.session.Engine.PrecreateStack(ctx, state.StackName(r.Name, fleetstack.Sync)) })
	return tasks.Wait
}

// hastenNewObjects makes Flux act at once on the objects that the sync stack creates, until stop is called.
func (s *step) hastenNewObjects(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var task sync.WaitGroup
	task.Go(func() { s.connection.HastenNewObjects(ctx, s.resolved.Syncs()) })
	return func() {
		cancel()
		task.Wait()
	}
}
