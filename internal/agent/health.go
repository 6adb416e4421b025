package agent

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// health is the combined health of the current commit's apps and jobs.
type health struct {
	// revisions has the latest revision of each, by resource ID.
	revisions map[string]string
	// problem is empty if all are healthy.
	problem string
	// final is true if one has failed in a way that waiting will not fix.
	final bool
}

// verify checks a fully deployed commit's health and drift, sets its phase, and prunes once it is healthy.
// If deployments is nil, it neither checks for drift nor prunes.
func (p *syncPass) verify(ctx context.Context, deployments []deployment) error {
	r := p.Current
	if !r.FullyDeployed() {
		return nil
	}
	h, err := p.checkHealth(ctx, deployments)
	if err != nil {
		return err
	}
	timedOut := r.Phase == state.Verifying && time.Since(r.Since) >= p.spec.HealthTimeout
	mayRecover := h.problem != "" && !h.final && r.Phase != state.Unhealthy && !timedOut

	// The first drift check after a deployment only reports. Deploying again at once would not fix a difference
	// that the deployment itself left.
	firstCheck := r.Drift.Time.IsZero()
	unexpectedRevision := !firstCheck && !maps.Equal(h.revisions, p.Revisions)
	stillStarting := firstCheck && mayRecover
	checkIsDue := unexpectedRevision || p.requested || time.Since(r.Drift.Time) >= p.spec.DriftInterval
	drift := r.Drift
	var driftedUnits []int
	if deployments != nil && !stillStarting && checkIsDue {
		drift, driftedUnits = p.compare(ctx, deployments, p.Units)
		if len(drift.Errors) == 0 {
			unexpectedRevision = false // the diff accounts for it
		}
	}
	shouldCorrect := len(driftedUnits) > 0 && !firstCheck && p.spec.Drift == config.Correct

	err = p.write(ctx, func(s *state.State) {
		s.Current.Drift = drift
		if !unexpectedRevision {
			s.Revisions = h.revisions
		}
		switch {
		case shouldCorrect && !s.Paused():
			for _, i := range driftedUnits {
				s.Units[i].Done = false
			}
			s.Current.Diff = drift
			s.SetPhase(s.Current, state.Deploying, "correcting drift in "+changedNames(drift.Resources))
		case h.problem != "" && (!mayRecover || drift.Resources.Changed()):
			s.SetPhase(s.Current, state.Unhealthy, h.problem)
		case h.problem != "":
			s.SetPhase(s.Current, state.Verifying, h.problem)
		case drift.Resources.Changed():
			s.SetPhase(s.Current, state.Drifted, "Azure differs from the commit in "+changedNames(drift.Resources))
		case unexpectedRevision:
			s.SetPhase(s.Current, state.Drifted, "an app has a revision that the agent did not create, and it could not be compared with the commit")
		default:
			s.SetPhase(s.Current, state.Healthy, "")
			maxGap := 3*p.spec.Interval + firstRetryDelay
			s.ObserveHealthy(s.Current.Commit, contentDigest(s.Units), time.Now().UTC(), maxGap)
			return
		}
		s.ObserveUnhealthy(contentDigest(s.Units))
	})
	if err != nil {
		return err
	}
	if deployments == nil || p.Current.Phase != state.Healthy {
		return nil
	}
	return p.prune(ctx)
}

func (p *syncPass) checkHealth(ctx context.Context, deployments []deployment) (health, error) {
	all := health{revisions: map[string]string{}}
	var problems []string
	for _, id := range deployedResources(p.Units) {
		if !armops.IsWorkload(id) {
			continue
		}
		h, err := p.azure.HealthOf(ctx, id)
		if err != nil {
			return all, err
		}
		all.revisions[id] = h.Revision
		all.final = all.final || h.Final
		if h.Problem != "" {
			problems = append(problems, path.Base(id)+": "+p.describeHealth(h, deployments))
		}
	}
	all.problem = p.mask(strings.Join(problems, "\n"))
	return all, nil
}

// deployedResources returns the IDs of the units' resources, without duplicates.
func deployedResources(units []state.Unit) (ids []string) {
	for _, unit := range units {
		ids = append(ids, without(unit.Resources, ids)...)
	}
	return ids
}

func changedNames(diff whatif.Diff) string {
	var names []string
	for resource := range slices.Chunk(diff, 1) {
		if resource.Changed() {
			names = append(names, path.Base(resource[0].ID))
		}
	}
	return strings.Join(names, ", ")
}
