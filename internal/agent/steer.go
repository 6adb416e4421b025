package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	longestReason = 500
	shortestHash  = 7
)

// ErrStale is matched when an approval is for a commit that is not the one that waits.
var ErrStale = errors.New("not approved")

// Sync asks for a sync that also looks for drift, and retries a failed deployment at once.
func (a *Agent) Sync(ctx context.Context) error {
	return a.steer(ctx, func(*agentstate.State) error { return nil })
}

// Pause stops every write to Azure, for a time or, if that is zero, until Resume. A deployment that ARM
// has already goes on.
func (a *Agent) Pause(ctx context.Context, by, reason string, lasting time.Duration) error {
	switch reason = strings.TrimSpace(reason); {
	case reason == "" || utf8.RuneCountInString(reason) > longestReason:
		return problem.Errorf("reason: say why, in at most %d characters", longestReason)
	case lasting < 0:
		return problem.Errorf("for: it cannot be negative; give a duration such as 2h")
	}
	pause := &agentstate.Pause{Reason: reason, By: by, Since: time.Now().UTC()}
	if lasting > 0 {
		pause.Until = pause.Since.Add(lasting)
	}
	_, err := a.update(ctx, func(s *agentstate.State) error {
		s.Pause = pause
		s.Record("", fmt.Sprintf("paused by %s: %s", by, reason))
		return nil
	})
	a.Wake() // to learn of the expiry
	return err
}

// Resume ends any pause.
func (a *Agent) Resume(ctx context.Context, by string) error {
	return a.steer(ctx, func(s *agentstate.State) error {
		if s.Pause != nil {
			s.Pause = nil
			s.Record("", "resumed by "+by)
		}
		return nil
	})
}

// Approve lets the commit that waits be deployed. It takes the beginning of a hash too.
func (a *Agent) Approve(ctx context.Context, by, commit string) error {
	if commit = strings.ToLower(strings.TrimSpace(commit)); len(commit) < shortestHash || len(commit) > 40 {
		return problem.Errorf("commit: give its hash, or at least the first %d digits", shortestHash)
	}
	return a.steer(ctx, func(s *agentstate.State) error {
		for _, r := range releases(s) {
			if strings.HasPrefix(r.Commit, commit) && r.ApprovedBy != "" {
				return nil
			}
		}
		if s.Next == nil || s.Next.Phase != agentstate.Waiting {
			return fmt.Errorf("%w: no commit waits for an approval", ErrStale)
		}
		if !strings.HasPrefix(s.Next.Commit, commit) {
			return fmt.Errorf("%w: the commit that waits is %.12s; read its diff, and approve that one", ErrStale, s.Next.Commit)
		}
		s.Next.ApprovedBy = by
		s.Move(s.Next, agentstate.Scheduled, "approved by "+by)
		return nil
	})
}

func (a *Agent) steer(ctx context.Context, change func(*agentstate.State) error) error {
	_, err := a.update(ctx, func(s *agentstate.State) error {
		s.Asked++
		return change(s)
	})
	if err == nil {
		a.Wake()
	}
	return err
}
