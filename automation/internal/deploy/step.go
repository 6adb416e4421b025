package deploy

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// RoutineReconcile is how long a cluster that should already be healthy gets to look so. Flux reports a periodic
// reconcile as not ready while it lasts.
const RoutineReconcile = 3 * time.Second

// The keys of the two stacks in the maps of fingerprints.
const (
	fluxStack = string(fleetstack.Flux)
	syncStack = string(fleetstack.Sync)
)

// step is one job in progress.
type step struct {
	deployer *Deployer
	session  Session
	job      Job

	// These are set by findRelease.

	// known is the job's Known, with digests in releases of the record's first format.
	known rulebook.Cluster
	// planned is the job's Planned. With a scope, it has what the cluster's syncs share now.
	planned *rulebook.Target
	// found is the planned target, with the secrets and Extra as they are now.
	found    rulebook.Target
	resolved *releases.Resolved
	// wanted holds the fingerprints of that target, and written those of what the stacks hold.
	wanted, written map[string]string

	// These are set once the cluster has responded.

	connection cluster.Connection
	// earlier are the descriptions of the releases that may have written what the cluster runs, the latest first.
	earlier []*stacks.Resolved
	// refresh says that objects may have been changed by hand, so Pulumi must read them before it updates them.
	refresh bool
	// isHoldLifted says that the last look at the cluster found nothing on hold.
	isHoldLifted bool
	// wasUnhealthy says that the cluster was not healthy before anything was written.
	wasUnhealthy bool

	result rulebook.Result
	// movedPins holds the pins that the update of the sync stack has changed.
	movedPins map[string]string
}

func (s *step) run(ctx context.Context) error {
	if err := s.findRelease(ctx); err != nil {
		return err
	}
	var err error
	s.connection, err = s.deployer.Clusters.Connect(ctx, s.resolved.Resolved, s.known)
	if err != nil {
		return err
	}
	if err := s.connection.Stamp(ctx, s.job.StateID, s.job.Plan.TakeOver); err != nil {
		return err
	}

	// A healthy cluster whose stacks hold the release needs no update.
	isWritten := s.isWritten()
	if isWritten {
		report := health.Await(ctx, s.liftingHold(s.want()), RoutineReconcile, nil)
		if report.Verdict == health.Healthy {
			s.conclude(report)
			return nil
		}
		s.refresh = true
		s.wasUnhealthy = true
	}

	s.earlier, err = s.deployer.Releases.ResolveWritten(ctx, s.known, s.session.Sources)
	if err != nil {
		return err
	}
	if !isWritten && len(s.earlier) > 0 {
		s.checkHealthBeforeWrite(ctx)
	}
	if s.refresh {
		clear(s.written)
	}
	return s.writeAndVerify(ctx)
}

// isWritten reports whether every stack already holds the release.
func (s *step) isWritten() bool {
	for _, part := range s.resolved.Parts() {
		if s.wanted[string(part)] != s.written[string(part)] {
			return false
		}
	}
	return true
}

// checkHealthBeforeWrite checks the cluster against the release that it has now, to find manual changes and to
// avoid blaming this run for an older failure.
func (s *step) checkHealthBeforeWrite(ctx context.Context) {
	current := &releases.Resolved{Resolved: s.earlier[0], Target: s.known.Target}
	want := current.Want()
	want.IgnoreHold = true
	report := s.connection.HealthCheck(want)(ctx)
	s.refresh = report.Drifted

	// If the cluster has never been healthy, or this is a retry of the same release, the failure may be the release's.
	isRetry := s.known.Target.Equal(&s.found)
	s.wasUnhealthy = report.Verdict != health.Healthy && s.known.Verified != nil && !isRetry
}

func (s *step) writeAndVerify(ctx context.Context) error {
	if s.found.Scope != nil { // the update itself would find out only after the sync has been put on hold
		if err := s.session.Engine.CheckCanExclude(ctx); err != nil {
			return err
		}
	}
	if err := s.connection.Preflight(ctx, s.loadEarlier, s.job.Plan.TakeOver); err != nil {
		return err
	}
	// Cloud permissions are granted before the syncs need them, and revoked only once the syncs are healthy.
	if err := s.updateFluxStack(ctx, s.earlier...); err != nil {
		return err
	}
	if s.known.Target == nil {
		stop := s.hastenNewObjects(ctx)
		defer stop() // Pulumi may end before Flux has seen the last object
	}
	if err := s.updateSyncStack(ctx); err != nil {
		return err
	}
	if err := s.releaseCluster(ctx); err != nil {
		return err
	}
	if err := s.liftHold(ctx); err != nil {
		return err
	}

	want := s.want()
	want.AllowWrites = true
	want.ValuesChanged = s.known.Target != nil && (s.hasNewValues() || s.refresh)
	report := health.Await(ctx, s.liftingHold(want), s.job.Wave.Timeout, func(lasting health.Report) {
		s.progress(s.resolved.Describe(lasting))
	})
	if report.Verdict == health.Healthy {
		if err := s.updateFluxStack(ctx); err != nil {
			return err
		}
	}
	s.conclude(report)
	return nil
}

// loadEarlier is a cluster.Earlier.
func (s *step) loadEarlier(context.Context) ([]*stacks.Resolved, error) { return s.earlier, nil }

// want returns what the cluster should run. A hold is expected during a step, and so is not reported as a failure.
func (s *step) want() health.Want {
	want := s.resolved.Want()
	want.IgnoreHold = true
	return want
}

func (s *step) hasNewValues() bool {
	return s.wanted[deployed.ValuesFingerprint] != s.known.Fingerprints[deployed.ValuesFingerprint]
}

// conclude sets the result from the final health report.
func (s *step) conclude(report health.Report) {
	verified := s.result.Fingerprints
	s.result = s.resolved.Result(report)
	s.result.Fingerprints = verified
	switch report.Verdict {
	case health.Healthy:
		maps.Copy(verified, s.wanted)
	case health.Progressing:
		s.result.Message = fmt.Sprintf("not healthy after %s: %s", s.job.Wave.Timeout, s.result.Message)
	case health.Unhealthy, health.Unknown:
	}
}

func (s *step) progress(message string) { s.deployer.Notifier.Progress(s.event(message)) }

func (s *step) warn(message string) {
	event := s.event(message)
	event.Warning = true
	s.deployer.Notifier.Progress(event)
}

func (s *step) event(message string) notify.Event {
	return notify.Event{Run: strconv.Itoa(s.job.Run), Wave: s.job.Wave.Name, Cluster: s.found.Cluster, State: rulebook.Updating, Message: message}
}
