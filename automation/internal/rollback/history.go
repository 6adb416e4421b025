package rollback

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/internal/clusterlines"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// pastRun is what the history says about one run.
type pastRun struct {
	plan *rulebook.Plan
	// passedWaves is how many of its waves passed.
	passedWaves int
	// results holds the last event that decided the state of each cluster's step.
	results map[string]rulebook.Event
}

func (r pastRun) hasSync(name string) bool {
	for target := range r.plan.Targets() {
		if _, exists := target.Syncs[name]; exists || target.Revisions[name].Hash != "" {
			return true
		}
	}
	return false
}

// readRun reads the history back to the start of a run. The plan is nil if there is no such run.
func readRun(ctx context.Context, r *record.Record, number int) (pastRun, error) {
	run := pastRun{results: map[string]rulebook.Event{}}
	err := r.Backwards(ctx, 0, func(_ int, e rulebook.Event) bool {
		_, isDecided := run.results[e.Cluster]
		switch {
		case e.Run != number:
		case e.Kind == rulebook.RunStarted:
			run.plan = e.Plan
		case e.Kind == rulebook.WavePassed:
			run.passedWaves++
		case !isDecided && (e.Kind == rulebook.ClusterFinished || e.Kind == rulebook.ClusterSkipped):
			run.results[e.Cluster] = e
		}
		return e.Kind != rulebook.RunStarted || e.Run > number
	})
	return run, err
}

// addVerified aims at the releases that a run has verified on some clusters. A release counts if the cluster was healthy with
// it when its wave passed.
func (a *Aim) addVerified(ctx context.Context, r *record.Record, id string, selected []string) error {
	number, _ := strconv.Atoi(id) // there is no run 0
	run, err := readRun(ctx, r, number)
	if err != nil {
		return err
	}
	if run.plan == nil {
		return problem.Errorf("--to: there is no run %.20q; `fluxfleet history` shows the runs", id)
	}
	for _, sync := range a.Scope {
		if !run.hasSync(sync) {
			return problem.Errorf("--to: run %d has no release of sync %s; choose a run that has", number, sync)
		}
	}
	a.Scope = a.Scope.Within(run.plan.Scope)
	a.since = number + 1

	unverified := clusterlines.Set{}
	for index, wave := range run.plan.Waves {
		for _, target := range wave.Targets {
			if _, isSelected := slices.BinarySearch(selected, target.Cluster); !isSelected {
				continue
			}
			result := run.results[target.Cluster]
			switch {
			case index >= run.passedWaves:
				unverified.Add(target.Cluster, "wave "+wave.Name+" did not pass")
			case result.Result == nil || result.Result.State != rulebook.Healthy:
				a.notes.Add(target.Cluster, fmt.Sprintf("stays as it is, since it did not verify the release of run %d", number))
			default:
				a.addRelease(target, result)
			}
		}
	}
	if len(unverified) == 0 && len(a.clusters) > 0 {
		return nil
	}
	const remedy = "choose a run that succeeded from `fluxfleet history`, or limit the rollback with --select"
	return unverified.Err(problem.Errorf("--to: run %d has not verified a release on the clusters to roll back; %s", number, remedy))
}

// addRelease aims at the release that an event found healthy.
func (a *Aim) addRelease(planned rulebook.Target, healthy rulebook.Event) {
	if healthy.Found != nil {
		planned.Release = *healthy.Found
	}
	pieces, change := map[string]deployed.Undo{}, deployed.Undo{Began: healthy.At, Before: &planned}
	if a.Scope == nil {
		pieces[desired.Shared] = change
	}
	for _, sync := range a.Scope {
		pieces[sync] = change
	}
	a.clusters[planned.Cluster] = changes{pieces: pieces, isRelease: true}
}
