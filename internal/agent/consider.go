package agent

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// consider finds the commit that should run, and makes it the current one unless something holds it back.
func (p *pass) consider(ctx context.Context) error {
	tip, err := p.tip(ctx)
	if err != nil {
		return err
	}
	wanted, err := p.promotable(ctx, tip)
	switch {
	case err != nil:
		return err
	case isCurrent(p.State, wanted.commit) && p.Next == nil:
		return nil
	case isCurrent(p.State, wanted.commit):
		return p.write(ctx, func(s *agentstate.State) { s.Next = nil })
	case wanted.unproven != "":
		return p.holdBack(ctx, wanted.commit, agentstate.Soaking, wanted.unproven)
	}
	deployments, warnings, err := p.deployments(ctx, wanted.commit)
	if errors.Is(err, problem.ErrInvalid) {
		return p.holdBack(ctx, wanted.commit, agentstate.Invalid, p.mask(err.Error()))
	} else if err != nil {
		return err
	}

	units := p.plan(deployments)
	unchanged := p.Current != nil && content(units) == content(p.Units)
	if p.Current != nil && !p.hasReadCurrent {
		_, _, _ = p.deployments(ctx, p.Current.Commit) // to note where its secrets went, before it is replaced; tend reports a failure
	}
	diff := next(p.State, wanted.commit).Diff
	if !unchanged && (p.forced && p.Next.ApprovedBy == "" || diff.Content != content(units) || time.Since(diff.Time) >= p.spec.DriftInterval) {
		diff, _ = p.compare(ctx, deployments, units)
	}
	return p.write(ctx, func(s *agentstate.State) {
		if isCurrent(s, wanted.commit) {
			return
		}
		r := next(s, wanted.commit)
		r.Diff, r.Warnings = diff, lines(warnings)
		switch {
		case unchanged:
			s.Current.Commit, s.Current.ApprovedBy, s.Current.Reported, s.Current.Warnings = r.Commit, r.ApprovedBy, "", r.Warnings
			s.Current.Diff, s.Next, s.Promoted = agentstate.Comparison{}, nil, wanted.began
			s.Record(r.Commit, "it changes nothing that is deployed")
		case p.spec.Approval && r.ApprovedBy == "":
			s.Move(r, agentstate.Waiting, "it needs an approval")
		case s.Paused():
			s.Move(r, agentstate.Scheduled, "it is deployed when the pause ends")
		default:
			s.Current, s.Next, s.Units, s.Promoted = r, nil, units, wanted.began
			s.Move(r, agentstate.Deploying, "")
		}
	})
}

func isCurrent(s *agentstate.State, commit string) bool {
	return s.Current != nil && s.Current.Commit == commit
}

// next returns the release of the commit that is next. Any other is dropped, with its approval.
func next(s *agentstate.State, commit string) *agentstate.Release {
	if s.Next == nil || s.Next.Commit != commit {
		s.Next = &agentstate.Release{Commit: commit}
	}
	return s.Next
}

func (p *pass) holdBack(ctx context.Context, commit string, phase agentstate.Phase, why string) error {
	return p.write(ctx, func(s *agentstate.State) { s.Move(next(s, commit), phase, why) })
}

// plan keeps the units whose deployments have not changed, so that they are not sent again.
func (p *pass) plan(deployments []deployment) (units []agentstate.Unit) {
	for _, d := range deployments {
		mac := hmac.New(sha256.New, []byte(p.Key))
		_ = json.NewEncoder(mac).Encode(d.Properties) // it came from JSON
		unit := agentstate.Unit{Source: d.Source, Name: d.Name, Subscription: d.Subscription, Fingerprint: fmt.Sprintf("%.16x", mac.Sum(nil))}
		if i := slices.IndexFunc(p.Units, func(old agentstate.Unit) bool { return old.Source == d.Source && old.Fingerprint == unit.Fingerprint }); i >= 0 {
			unit = p.Units[i]
		}
		units = append(units, unit)
	}
	return units
}

// content is the same for two plans that deploy the same.
func content(units []agentstate.Unit) string {
	sum := sha256.New()
	for _, unit := range units {
		fmt.Fprintln(sum, unit.Source, unit.Fingerprint)
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

func lines(problems problem.List) []string {
	if len(problems) == 0 {
		return nil
	}
	return strings.Split(problems.Error(), "\n")
}
