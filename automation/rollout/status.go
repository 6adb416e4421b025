package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// lookConcurrency bounds how many clusters are only looked at, at once.
const lookConcurrency = 32

// Progress reports the latest run, and each cluster as the record has it. It asks none of them, and so is
// cheap enough to be called for every change.
func (d *Driver) Progress(ctx context.Context) (*Status, error) {
	status, _, err := d.progress(ctx)
	return status, err
}

func (d *Driver) progress(ctx context.Context) (_ *Status, inRun map[string]ClusterStatus, _ error) {
	recorded, err := d.recorded(ctx)
	known, knownErr := d.known(ctx)
	if err = cmp.Or(err, knownErr); err != nil {
		return nil, nil, err
	}
	inRun = map[string]ClusterStatus{}
	for _, c := range recorded.Clusters {
		inRun[c.Name] = c
	}
	status := &Status{Run: recorded.Run, Clusters: []ClusterStatus{}}
	for _, wave := range d.fleet.Members() {
		for _, name := range wave.Clusters {
			c, last := inRun[name], known[name]
			c.Name, c.Wave = name, wave.Name
			if c.Revisions = orEmpty(c.Revisions); len(c.Revisions) == 0 && last.Verified != nil {
				c.Revisions = hashes(last.Verified)
			}
			// One that the run did not reach, or left out while it was suspended, is as it was left before.
			isPassedOver := c.State == "" || c.State == Suspended || c.State == Pending && !status.Run.Ended.IsZero()
			if isPassedOver && last.Target != nil {
				c.State, c.Message = Healthy, ""
				if last.Since.IsZero() {
					c.State, c.Message, c.Revisions = Unhealthy, "has not passed since it was last changed", hashes(last.Target)
				}
			}
			c.State = cmp.Or(c.State, Pending)
			if last.Suspended {
				c.State, c.Message = Suspended, "is held; lift that with `fluxfleet unsuspend "+c.Name+"`"
				c.Revisions = hashes(last.Target)
			}
			status.Clusters = append(status.Clusters, c)
		}
	}
	status.Clusters = append(status.Clusters, d.unlisted(known)...)
	return status, inRun, nil
}

// Status is Progress, and also asks each cluster how it is now, but for those on a task queue. It needs
// no secret but those that reach the clusters, and writes nothing.
func (d *Driver) Status(ctx context.Context) (*Status, error) {
	if err := d.fleet.Validate(); err != nil {
		return nil, err
	}
	status, inRun, err := d.progress(ctx)
	known, knownErr := d.known(ctx)
	if err = cmp.Or(err, knownErr); err != nil {
		return nil, err
	}
	var looks errgroup.Group
	looks.SetLimit(lookConcurrency)
	sources, checkouts := d.sources(), &pin.Checkouts{Env: d.env}
	defer checkouts.Close()
	locating, cancel := context.WithTimeout(ctx, locatePatience)
	defer cancel()
	for i := range status.Clusters {
		c := &status.Clusters[i]
		last := known[c.Name]
		if last.Target == nil || c.State == Unlisted || c.State == Suspended {
			continue
		}
		looks.Go(func() error {
			c.Notes = d.checkPins(locating, last.Target, sources, checkouts)
			if queue := d.fleet.Clusters[c.Name].TaskQueue; queue != "" {
				c.Notes = append(c.Notes, unchecked+"its health now, since only the workers of task queue "+queue+" reach it")
				return nil
			}
			_, isInRun := inRun[c.Name]
			c.add(d.look(ctx, last, sources, routineReconcile), isInRun && status.Run.Ended.IsZero(), isInRun && status.Run.State == Running)
			return nil
		})
	}
	_ = looks.Wait() // each look's failure is its cluster's state
	return status, ctx.Err()
}

// locatePatience bounds the time that Status spends on the Git hosts.
const locatePatience = 20 * time.Second

// checkPins names each pinned commit that Flux could no longer fetch. Flux itself notices only at its next
// fetch, which may be a day away.
func (d *Driver) checkPins(ctx context.Context, target *rulebook.Target, sources stacks.Sources, checkouts *pin.Checkouts) (notes []string) {
	sources.Elsewhere = true
	c, err := d.describeAt(context.WithoutCancel(ctx), target, sources, stacks.Cluster.Reach)
	if err != nil {
		return nil // the cluster's own state says so
	}
	syncs := c.resolved.Syncs()
	for _, name := range slices.Sorted(maps.Keys(target.Revisions)) {
		pinned := target.Revisions[name]
		if syncs[name].Git == nil {
			continue
		}
		located, err := checkouts.Locate(ctx, syncs[name], pinned)
		subject := fmt.Sprintf("commit %s of sync %s", health.Short(pinned.Hash), name)
		switch {
		case pin.IsMissing(err):
			notes = append(notes, subject+" is on no branch, so Flux's next fetch will fail; push it to a branch, or roll another revision out")
		case err != nil:
			notes = append(notes, c.redact(unchecked+"whether "+subject+" can still be fetched: "+err.Error()))
		case located.Tag != pinned.Tag || pinned.PinnedBranch() != "" && located.Branch != pinned.Branch:
			notes = append(notes, subject+" has left the branch or tag that its pin names, so Flux's next fetch will fail; roll out again")
		}
	}
	return notes
}

// look asks a cluster about the target that was last written to it.
func (d *Driver) look(ctx context.Context, known rulebook.Cluster, sources stacks.Sources, patience time.Duration) rulebook.Result {
	if d.simulated != nil {
		return simulatedResult(known.Target, d.simulated.Look(ctx, *known.Target))
	}
	c, err := d.contactAt(ctx, known.Target, known, sources, stacks.Cluster.Reach)
	if err != nil {
		return rulebook.Result{State: rulebook.Unreachable, Message: c.redact(err.Error())}
	}
	report := health.Await(ctx, c.cluster.Watch(c.want(known.Target)), patience, nil)
	if report.Verdict == health.Healthy && len(report.Held) > 0 { // of a sync that nothing waits for
		report.Message = "sync " + strings.Join(report.Held, ", ") + " " + health.OnHold
	}
	return rulebook.Result{State: stateOf(report), Message: c.describe(report), Revisions: report.Revisions}
}

// add lays what the cluster says now over what the run recorded.
func (c *ClusterStatus) add(now rulebook.Result, inUnfinishedRun, isRunning bool) {
	c.Revisions, c.Health = orEmpty(now.Revisions), ClusterState(now.State)
	isWaiting := inUnfinishedRun && c.State == Pending || c.State == Skipped
	switch {
	case inUnfinishedRun && c.State == Updating && isRunning:
	// After a failed write the cluster may look well, on what it had before.
	case c.Health == Healthy && (isWaiting || c.State == NotApplied || c.State == Updating):
		c.Message = cmp.Or(c.Message, now.Message)
	case c.State == NotApplied && now.Message != "":
		c.State, c.Message = c.Health, now.Message+" (its last write failed: "+c.Message+")"
	default:
		c.State, c.Message = c.Health, now.Message
	}
}

func (d *Driver) unlisted(known map[string]rulebook.Cluster) []ClusterStatus {
	var clusters []ClusterStatus
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if _, listed := d.fleet.Clusters[name]; !listed {
			clusters = append(clusters, ClusterStatus{
				Name: name, State: Unlisted, Revisions: map[string]string{},
				Message: fmt.Sprintf("has left the fleet, and still runs Flux; take that off with `fluxfleet destroy %s --yes`, and add --gone if it was only renamed", name),
			})
		}
	}
	return clusters
}

// recorded returns the latest run as the record has it.
func (d *Driver) recorded(ctx context.Context) (*Status, error) {
	status := &Status{Clusters: []ClusterStatus{}}
	err := d.record.Read(ctx, func(s *rulebook.State) {
		run := s.Run
		if run == nil {
			return
		}
		status.Run = &Run{ID: strconv.Itoa(run.Number), State: runState(s), By: run.By, Started: run.Started, Ended: run.Ended, Message: cmp.Or(run.Refusal, run.Cause)}
		status.Run.Rollback, status.Run.SoakEnds, status.Run.Notes = run.Plan.Rollback, s.Next(time.Now()).Until, slices.Clone(run.Plan.Notes)
		if run.Wave < len(run.Plan.Waves) {
			status.Run.Wave = run.Plan.Waves[run.Wave].Name
		}
		for _, wave := range run.Plan.Waves {
			for _, target := range wave.Targets {
				step := run.Steps[target.Cluster]
				status.Clusters = append(status.Clusters, ClusterStatus{
					Name: target.Cluster, Wave: wave.Name, State: ClusterState(step.State), Revisions: orEmpty(step.Revisions),
					Message: step.Message, Changed: step.Changed, Seconds: max(0, step.Ended.Sub(step.Started).Round(time.Millisecond).Seconds()),
				})
			}
		}
	})
	return status, err
}

func runState(s *rulebook.State) RunState {
	switch action := s.Next(time.Now()); {
	case !s.Run.Unfinished():
		return RunState(s.Run.Outcome)
	case action.Verb == rulebook.Hold || action.Verb == rulebook.Soak:
		return RunState(action.State)
	case isLive(s.Lease):
		return Running
	default:
		return Interrupted
	}
}

// orEmpty keeps JSON from saying null.
func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}
