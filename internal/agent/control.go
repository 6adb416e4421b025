package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const minHashLength = 7

// ErrStale is matched when an approval names a commit that is not waiting for approval.
var ErrStale = errors.New("not approved")

// Sync requests a sync that also checks for drift, and that retries a failed deployment immediately.
func (a *Agent) Sync(ctx context.Context) error {
	return a.updateAndSync(ctx, func(*state.State) error { return nil })
}

// Approve approves the commit that is waiting for approval. It accepts an abbreviated hash.
func (a *Agent) Approve(ctx context.Context, by, commit string) error {
	commit = strings.ToLower(strings.TrimSpace(commit))
	if len(commit) < minHashLength || len(commit) > 40 {
		return problem.Errorf("commit: give its hash, or at least the first %d digits", minHashLength)
	}
	return a.updateAndSync(ctx, func(s *state.State) error {
		for _, r := range releases(s) {
			if strings.HasPrefix(r.Commit, commit) && r.ApprovedBy != "" {
				return nil
			}
		}
		if s.Next == nil || s.Next.Phase != state.Waiting {
			return fmt.Errorf("%w: no commit is waiting for approval", ErrStale)
		}
		if !strings.HasPrefix(s.Next.Commit, commit) {
			return fmt.Errorf("%w: the commit waiting for approval is %.12s; review its diff, and approve that commit", ErrStale, s.Next.Commit)
		}
		s.Next.ApprovedBy = by
		s.SetPhase(s.Next, state.Scheduled, "approved by "+by)
		return nil
	})
}

// updateAndSync changes the state and requests a sync, in one write.
func (a *Agent) updateAndSync(ctx context.Context, change func(*state.State) error) error {
	_, err := a.update(ctx, func(s *state.State) error {
		s.SyncsRequested++
		return change(s)
	})
	if err != nil {
		return err
	}
	a.Wake()
	return nil
}
