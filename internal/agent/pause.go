package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const maxReasonLength = 500

// ErrPauseChanged is matched when a request would replace or end a pause that its sender has not seen.
var ErrPauseChanged = errors.New("the pause has changed")

// Pause stops every write to Azure for a duration or, if that is zero, until Resume. A deployment that ARM
// has already accepted continues. It replaces any pause that is in effect.
//
// If seen is not nil, it is the Since of the pause that the caller saw, or the zero time if the caller saw none. While
// any other pause is in effect, Pause changes nothing and returns ErrPauseChanged.
func (a *Agent) Pause(ctx context.Context, by, reason string, duration time.Duration, seen *time.Time) error {
	reason = strings.TrimSpace(reason)
	if reason == "" || utf8.RuneCountInString(reason) > maxReasonLength {
		return problem.Errorf("reason: give the reason for the pause, in at most %d characters", maxReasonLength)
	}
	if duration < 0 {
		return problem.Errorf("for: it cannot be negative; give a duration such as 2h")
	}
	pause := &state.Pause{Reason: reason, By: by, Since: time.Now().UTC()}
	if duration > 0 {
		pause.Until = pause.Since.Add(duration)
	}
	_, err := a.update(ctx, func(s *state.State) error {
		if s.Pause != nil && s.Pause.By == by && s.Pause.Since.Equal(pause.Since) {
			return nil // an earlier attempt was written, and its response was lost
		}
		if err := checkPauseSeen(s, seen); err != nil {
			return err
		}
		s.Pause = pause
		s.Record("", fmt.Sprintf("paused by %s: %s", by, reason))
		return nil
	})
	a.Wake() // so that Run schedules a sync for the end of the pause
	return err
}

// Resume ends the pause, if there is one. It treats seen as Pause does.
func (a *Agent) Resume(ctx context.Context, by string, seen *time.Time) error {
	return a.updateAndSync(ctx, func(s *state.State) error {
		if err := checkPauseSeen(s, seen); err != nil {
			return err
		}
		if s.Pause != nil {
			s.Pause = nil
			s.Record("", "resumed by "+by)
		}
		return nil
	})
}

func checkPauseSeen(s *state.State, seen *time.Time) error {
	if seen == nil || !s.Paused() || s.Pause.Since.Equal(*seen) {
		return nil
	}
	return fmt.Errorf("%w: %s paused the agent at %s (%s); review that pause before you replace or end it",
		ErrPauseChanged, s.Pause.By, s.Pause.Since.Format(time.RFC3339), s.Pause.Reason)
}
