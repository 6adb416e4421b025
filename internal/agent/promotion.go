package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// candidate is the commit that should run.
type candidate struct {
	commit string
	// began is when the commit first became healthy in the earlier environment.
	began time.Time
	// waitReason, if set, says why the commit cannot be promoted yet.
	waitReason string
}

// findCandidate returns the tip if there is no earlier environment, or if the tip has soaked there. Otherwise
// an agent that follows a branch takes the latest commit that has soaked, so that it still makes progress
// while the tip keeps moving. It never takes a commit older than the last one it promoted: a failure in the
// earlier environment must not roll this one back.
func (p *syncPass) findCandidate(ctx context.Context, tip string) (candidate, error) {
	if p.promoteFrom == nil || isCurrent(p.State, tip) {
		return candidate{commit: tip}, nil
	}
	earlier, err := p.promoteFrom.Read(ctx)
	if err != nil {
		return candidate{}, err
	}
	tipRun, tipHasRun := findRun(earlier, tip)
	if tipHasRun && tipRun.Soaked(p.spec.Soak) {
		return candidate{commit: tip, began: tipRun.Began}, nil
	}

	waiting := candidate{commit: tip}
	switch {
	case !tipRun.Seen.IsZero():
		waiting.waitReason = fmt.Sprintf("the commit has been healthy in %s for %s of %s", earlier.Environment, tipRun.HealthyFor().Truncate(time.Second), p.spec.Soak)
	case earlier.Environment == "":
		waiting.waitReason = fmt.Sprintf("no environment has written to %s yet", p.spec.PromoteFrom)
	default:
		waiting.waitReason = fmt.Sprintf("the commit is not healthy in %s yet", earlier.Environment)
	}
	if p.spec.Branch == "" {
		return waiting, nil
	}
	if p.Current != nil && p.Promoted.IsZero() {
		// The current commit was deployed before promotion was set up. Unless the earlier environment has
		// run it too, there is no way to know which of that environment's commits are newer.
		if _, hasRun := findRun(earlier, p.Current.Commit); !hasRun {
			return waiting, nil
		}
	}
	for _, run := range slices.Backward(earlier.Runs) {
		if isCurrent(p.State, run.Commit) || !run.Began.After(p.Promoted) {
			break
		}
		if run.Soaked(p.spec.Soak) {
			return candidate{commit: run.Commit, began: run.Began}, nil
		}
	}
	return waiting, nil
}

func findRun(p *state.Promotion, commit string) (run state.Run, found bool) {
	i := slices.IndexFunc(p.Runs, func(r state.Run) bool { return r.Commit == commit })
	if i < 0 {
		return state.Run{}, false
	}
	return p.Runs[i], true
}

// publishPromotion writes which commits have been healthy here, for later environments to read.
func (p *syncPass) publishPromotion(ctx context.Context) error {
	if p.promoteTo == nil {
		return nil
	}
	_, err := p.promoteTo.Update(ctx, func(published *state.Promotion) error {
		if published.Target != "" && published.Target != p.Target {
			return fmt.Errorf("%s is written by the agent for %s; give each environment its own --promote-to", p.spec.PromoteTo, published.Target)
		}
		published.Environment = p.spec.Name
		published.Target = p.Target
		published.Runs = p.Runs
		return nil
	})
	return err
}
