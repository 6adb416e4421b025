package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// job is one cluster's step in a run.
type job struct {
	run     int
	stateID string
	plan    *rulebook.Plan
	wave    *rulebook.Wave
	// planned is the cluster's target as the plan has it.
	planned *rulebook.Target
	known   rulebook.Cluster
}

func jobOf(s *rulebook.State, cluster string) job {
	run := s.Run
	return job{run: run.Number, stateID: s.ID, plan: &run.Plan, wave: &run.Plan.Waves[run.Steps[cluster].Wave], planned: run.Planned(cluster), known: s.Known(cluster)}
}

// valuesFingerprint lies beside those of the stacks.
const valuesFingerprint = "values"

// deployment is a job under way.
type deployment struct {
	*session
	job
	*contact
	// found is the planned target, with the secrets and Extra as they are now.
	found rulebook.Target
	// wanted are the fingerprints of that target, and written those of what the stacks hold.
	wanted, written map[string]string
	// before is what Driver.earlier returns.
	before  []*stacks.Resolved
	refresh bool
	// wasUnwell says that the cluster was not healthy before anything was written.
	wasUnwell bool
	// isMigrated says that the record lacks the digests that known has.
	isMigrated bool
	// hasNoResult says that the step has stopped for an approval, or because the run has ended.
	hasNoResult bool
	result      rulebook.Result
}

// deploy takes a cluster to its target, as far as it can.
func (s *session) deploy(ctx context.Context, j job) *deployment {
	d := &deployment{session: s, job: j, found: *j.planned, result: rulebook.Result{State: rulebook.NotApplied, Fingerprints: map[string]string{}}}
	err := d.findRelease(ctx)
	switch {
	case err != nil:
	case s.simulated != nil:
		err = d.simulate(ctx)
	default:
		err = d.bringUp(ctx)
	}
	d.hasNoResult = errors.Is(err, errAwaitsApproval) || errors.Is(err, errAborted)
	if errors.Is(err, errUnreachable) {
		d.result.State = rulebook.Unreachable
	}
	if err != nil {
		d.result.Message = d.redact(err.Error())
	}
	if d.result.State == rulebook.Unhealthy && d.wasUnwell {
		d.result.Message = "was already unhealthy before this run: " + d.result.Message
	}
	return d
}

// isWritten reports whether each stack holds the release already.
func (d *deployment) isWritten() bool {
	return !slices.ContainsFunc(d.resolved.Parts(), func(part fleetstack.Part) bool { return d.wanted[string(part)] != d.written[string(part)] })
}

func (d *deployment) bringUp(ctx context.Context) (err error) {
	if err := d.reach(ctx, d.contact, d.known); err != nil {
		return err
	}
	if err := d.cluster.Stamp(ctx, d.stateID, d.plan.TakeOver); err != nil {
		return err
	}
	want := d.want(&d.found)
	want.Holding = true
	// An unchanged stack is not run. But if the cluster is not well, something may have been
	// changed by hand, which only a refresh can see.
	unchanged := d.isWritten()
	if unchanged {
		if _, err := d.cluster.Resume(ctx, want); err != nil {
			return err
		}
		report := health.Await(ctx, d.cluster.Watch(want), routineReconcile, nil)
		if report.Verdict == health.Healthy {
			d.conclude(report)
			return nil
		}
		d.refresh, d.wasUnwell = true, true
	}
	if d.before, err = d.earlier(ctx, d.known, d.sources); err != nil {
		return err
	}
	if !unchanged && len(d.before) > 0 {
		wantedBefore := (&contact{resolved: d.before[0]}).want(d.known.Target)
		wantedBefore.Holding = true
		report := d.cluster.Watch(wantedBefore)(ctx)
		// What an attempt that never passed has left says nothing about the time before.
		d.refresh, d.wasUnwell = report.Damaged, report.Verdict != health.Healthy && d.known.Verified != nil && !d.known.Target.Equal(&d.found)
	}
	if d.refresh {
		clear(d.written)
	}
	if err := d.checkInARM(ctx, d.cluster, d.known, d.sources, d.plan.TakeOver); err != nil {
		return err
	}

	// Rights are added before the syncs need them, and taken away only once those have passed.
	if err := d.updateFlux(ctx, d.before...); err != nil {
		return err
	}
	if err := d.updateSyncs(ctx, want); err != nil {
		return err
	}
	want.Active, want.NewValues = true, (d.hasNewValues() || d.refresh) && d.known.Target != nil
	report := health.Await(ctx, d.cluster.Watch(want), d.wave.Timeout, func(report health.Report) { d.say(d.describe(report)) })
	if report.Verdict == health.Healthy {
		if err := d.updateFlux(ctx); err != nil {
			return err
		}
	}
	d.conclude(report)
	return nil
}

// routineReconcile is how long a cluster that is to pass as it is may take to look so.
const routineReconcile = 3 * time.Second

func (d *deployment) hasNewValues() bool {
	return d.wanted[valuesFingerprint] != d.known.Fingerprints[valuesFingerprint]
}

// errSameCluster keeps two sets of stacks off one cluster, where removing either would empty both.
func (d *Driver) errSameCluster(other string) error {
	if _, listed := d.fleet.Clusters[other]; listed {
		return fmt.Errorf("this is the same cluster as %s; correct how one of them is reached", other)
	}
	return fmt.Errorf("this cluster was rolled out to as %s; to rename it, forget that name with `fluxfleet destroy %[1]s --gone --yes`", other)
}

func (d *deployment) conclude(report health.Report) {
	d.result.State, d.result.Revisions, d.result.Message = stateOf(report), report.Revisions, d.describe(report)
	switch report.Verdict {
	case health.Healthy:
		maps.Copy(d.result.Fingerprints, d.wanted)
	case health.Progressing:
		d.result.Message = fmt.Sprintf("not healthy after %s: %s", d.wave.Timeout, d.result.Message)
	case health.Unhealthy, health.Unknown:
	}
}

func (d *deployment) say(message string) {
	d.tell(Event{Wave: d.wave.Name, Cluster: d.planned.Cluster, State: Updating, Message: message})
}
