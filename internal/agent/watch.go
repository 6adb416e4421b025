package agent

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// health is how all of the current commit's apps and jobs are.
type health struct {
	revisions map[string]string
	// problem is empty if all are healthy.
	problem string
	final   bool
}

// watch judges a commit that has been deployed whole. Without its deployments it cannot look for drift.
func (p *pass) watch(ctx context.Context, deployments []deployment) error {
	r := p.Current
	if r.Phase == agentstate.Deploying || r.Phase == agentstate.Failed {
		return nil
	}
	h, err := p.health(ctx, deployments)
	if err != nil {
		return err
	}
	patient := h.problem != "" && !h.final && r.Phase != agentstate.Unhealthy &&
		(r.Phase != agentstate.Verifying || time.Since(r.Since) < p.spec.HealthTimeout)

	// The first look after a deployment only reports: what that did not mend, another will not at once.
	first := r.Drift.Time.IsZero()
	strange := !first && !maps.Equal(h.revisions, p.Revisions)
	drift, drifting := r.Drift, []int(nil)
	if deployments != nil && (!first || !patient) && (strange || p.forced || time.Since(drift.Time) >= p.spec.DriftInterval) {
		drift, drifting = p.compare(ctx, deployments, p.Units)
		strange = strange && len(drift.Errors) > 0
	}

	err = p.write(ctx, func(s *agentstate.State) {
		if s.Current.Drift = drift; !strange {
			s.Revisions = h.revisions
		}
		switch {
		case len(drifting) > 0 && !first && p.spec.Drift == agentspec.Correct && !s.Paused():
			for _, i := range drifting {
				s.Units[i].Done = false
			}
			s.Current.Diff = drift
			s.Move(s.Current, agentstate.Deploying, "correcting drift in "+changedNames(drift.Resources))
		case h.problem != "" && (!patient || drift.Resources.Changed()):
			s.Move(s.Current, agentstate.Unhealthy, h.problem)
		case h.problem != "":
			s.Move(s.Current, agentstate.Verifying, h.problem)
		case drift.Resources.Changed():
			s.Move(s.Current, agentstate.Drifted, "Azure differs from the commit in "+changedNames(drift.Resources))
		case strange:
			s.Move(s.Current, agentstate.Drifted, "an app has a revision that the agent did not make, and cannot be compared")
		default:
			s.Move(s.Current, agentstate.Healthy, "")
			s.SeeHealthy(s.Current.Commit, content(s.Units), time.Now().UTC(), 3*p.spec.Interval+firstRetry)
			return
		}
		s.SeeUnhealthy(content(s.Units))
	})
	if err != nil || deployments == nil || p.Current.Phase != agentstate.Healthy {
		return err
	}
	return p.prune(ctx)
}

func (p *pass) health(ctx context.Context, deployments []deployment) (health, error) {
	all := health{revisions: map[string]string{}}
	var problems []string
	for _, id := range deployed(p.Units) {
		if !arm.IsWorkload(id) {
			continue
		}
		h, err := p.azure.HealthOf(ctx, id)
		if err != nil {
			return all, err
		}
		if all.revisions[id], all.final = h.Revision, all.final || h.Final; h.Problem != "" {
			problems = append(problems, path.Base(id)+": "+p.maskProblem(h.Problem, deployments))
		}
	}
	all.problem = p.mask(strings.Join(problems, "\n"))
	return all, nil
}

func deployed(units []agentstate.Unit) (ids []string) {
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
