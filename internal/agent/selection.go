package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// selectCommit finds the commit that should run and makes it the current one, unless it is held back: by an
// error in its templates, an unfinished soak, a missing approval or a pause.
func (p *syncPass) selectCommit(ctx context.Context) error {
	tip, err := p.resolveRef(ctx)
	if err != nil {
		return err
	}
	wanted, err := p.findCandidate(ctx, tip)
	switch {
	case err != nil:
		return err
	case isCurrent(p.State, wanted.commit) && p.Next == nil:
		return nil
	case isCurrent(p.State, wanted.commit):
		return p.write(ctx, func(s *state.State) { s.Next = nil })
	case wanted.waitReason != "":
		return p.holdBack(ctx, wanted.commit, state.Soaking, wanted.waitReason)
	}
	deployments, warnings, err := p.loadDeployments(ctx, wanted.commit)
	if errors.Is(err, problem.ErrInvalid) {
		return p.holdBack(ctx, wanted.commit, state.Invalid, p.mask(err.Error()))
	}
	if err != nil {
		return err
	}

	units := p.plan(deployments)
	unchanged := p.Current != nil && p.matchesStoredPlan(units)
	if p.Current != nil && !p.hasLoadedCurrent {
		// Record where the current commit put its secrets before it is replaced. reconcile reports the error.
		_, _, _ = p.loadDeployments(ctx, p.Current.Commit)
	}
	next := ensureNext(p.State, wanted.commit)
	diff := next.Diff
	refreshRequested := p.requested && next.ApprovedBy == ""
	outdated := diff.Content != contentDigest(units) || time.Since(diff.Time) >= p.spec.DriftInterval
	if !unchanged && (refreshRequested || outdated) {
		diff, _ = p.compare(ctx, deployments, units)
	}
	return p.write(ctx, func(s *state.State) {
		if isCurrent(s, wanted.commit) {
			return
		}
		r := ensureNext(s, wanted.commit)
		r.Diff = diff
		r.Warnings = lines(warnings)
		switch {
		case unchanged:
			s.Current.Commit = r.Commit
			s.Current.ApprovedBy = r.ApprovedBy
			s.Current.Warnings = r.Warnings
			s.Current.Reported = ""
			s.Current.Diff = state.Comparison{}
			s.Next = nil
			s.Promoted = wanted.began
			s.Record(r.Commit, "the commit changes no deployed template or parameter")
		case p.spec.Approval && r.ApprovedBy == "":
			s.SetPhase(r, state.Waiting, "the commit needs approval")
		case s.Paused():
			s.SetPhase(r, state.Scheduled, "the commit will be deployed when the pause ends")
		default:
			s.Current = r
			s.Next = nil
			s.Units = units
			s.Promoted = wanted.began
			s.SetPhase(r, state.Deploying, "")
		}
	})
}

func isCurrent(s *state.State, commit string) bool {
	return s.Current != nil && s.Current.Commit == commit
}

// ensureNext makes a commit the next one and returns its release. If another commit was next, its release is
// dropped together with its approval.
func ensureNext(s *state.State, commit string) *state.Release {
	if s.Next == nil || s.Next.Commit != commit {
		s.Next = &state.Release{Commit: commit}
	}
	return s.Next
}

func (p *syncPass) holdBack(ctx context.Context, commit string, phase state.Phase, reason string) error {
	return p.write(ctx, func(s *state.State) { s.SetPhase(ensureNext(s, commit), phase, reason) })
}

func lines(problems problem.List) []string {
	if len(problems) == 0 {
		return nil
	}
	return strings.Split(problems.Error(), "\n")
}
