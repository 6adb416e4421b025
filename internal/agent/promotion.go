package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
)

// candidate is the commit that should run.
type candidate struct {
	commit string
	// began is when its run in the earlier environment did.
	began time.Time
	// unproven, if set, says why it must wait.
	unproven string
}

// promotable returns the tip if that has soaked in the earlier environment. Otherwise a branch takes the
// latest commit that has, so that it is not starved while the tip keeps moving, but never one from before
// the last that it took: trouble there must not roll this environment back.
func (p *pass) promotable(ctx context.Context, tip string) (candidate, error) {
	if p.earlier == nil || isCurrent(p.State, tip) {
		return candidate{commit: tip}, nil
	}
	earlier, err := p.earlier.Read(ctx)
	if err != nil {
		return candidate{}, err
	}
	wanted := candidate{commit: tip, unproven: fmt.Sprintf("it has not run healthily in %s", earlier.Environment)}
	if earlier.Environment == "" {
		wanted.unproven = fmt.Sprintf("no environment has written to %s yet", p.spec.PromoteFrom)
	}
	if i := slices.IndexFunc(earlier.Runs, func(r agentstate.Run) bool { return r.Commit == tip }); i >= 0 {
		if run := earlier.Runs[i]; run.Soaked(p.spec.Soak) {
			return candidate{commit: tip, began: run.Began}, nil
		} else if !run.Seen.IsZero() {
			wanted.unproven = fmt.Sprintf("it has run healthily in %s for %s of %s", earlier.Environment, run.HealthyFor().Truncate(time.Second), p.spec.Soak)
		}
	}
	if p.spec.Branch == "" || p.Current != nil && p.Promoted.IsZero() && !hasRun(earlier, p.Current.Commit) {
		return wanted, nil // of a commit from before promotion was set up, there is no telling how old it is
	}
	for _, run := range slices.Backward(earlier.Runs) {
		if isCurrent(p.State, run.Commit) || !run.Began.After(p.Promoted) {
			break
		} else if run.Soaked(p.spec.Soak) {
			return candidate{commit: run.Commit, began: run.Began}, nil
		}
	}
	return wanted, nil
}

func hasRun(p *agentstate.Promotion, commit string) bool {
	return slices.ContainsFunc(p.Runs, func(r agentstate.Run) bool { return r.Commit == commit })
}

// publish tells later environments what has run here.
func (p *pass) publish(ctx context.Context) error {
	if p.later == nil {
		return nil
	}
	_, err := p.later.Update(ctx, func(published *agentstate.Promotion) error {
		if published.Target != "" && published.Target != p.Target {
			return fmt.Errorf("%s is written by the agent of %s; give each environment its own --promote-to", p.spec.PromoteTo, published.Target)
		}
		published.Environment, published.Target, published.Runs = p.spec.Name, p.Target, p.Runs
		return nil
	})
	return err
}
