package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

var errPaused = errors.New("paused")

// write changes the state if this replica still holds the lease.
func (p *syncPass) write(ctx context.Context, change func(*state.State)) error {
	return p.tryWrite(ctx, func(s *state.State) error {
		change(s)
		return nil
	})
}

// writeUnlessPaused is the write that precedes every change in Azure. During a pause it returns errPaused.
func (p *syncPass) writeUnlessPaused(ctx context.Context, change func(*state.State)) error {
	return p.tryWrite(ctx, func(s *state.State) error {
		if s.Paused() {
			return errPaused
		}
		change(s)
		return nil
	})
}

// tryWrite is write for a change that can fail, in which case nothing is written.
func (p *syncPass) tryWrite(ctx context.Context, change func(*state.State) error) error {
	stored, err := p.update(ctx, func(s *state.State) error {
		if err := p.renewLease(s); err != nil {
			return err
		}
		s.SecretPlaces = s.SecretPlaces.With(p.currentPlaces)
		return change(s)
	})
	if err != nil {
		return err
	}
	p.State = stored
	return nil
}

// update applies a change to the stored state, and logs the events that the change adds to the history.
// Every change to the state goes through it.
func (a *Agent) update(ctx context.Context, change func(*state.State) error) (*state.State, error) {
	var events []state.Event
	stored, err := a.store.Update(ctx, func(s *state.State) error {
		if err := a.checkTarget(s); err != nil {
			return err
		}
		s.Target = a.spec.ID()
		if s.Key == "" {
			s.Key = rand.Text()
		}
		before := slices.Clone(s.History)
		if err := change(s); err != nil {
			return err
		}
		events = slices.DeleteFunc(slices.Clone(s.History), func(e state.Event) bool { return slices.Contains(before, e) })
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, event := range events {
		a.log.Info(event.Message, "commit", event.Commit)
	}
	return stored, nil
}

// checkTarget rejects the state of another environment, so that an agent cannot prune what another one deployed.
func (a *Agent) checkTarget(s *state.State) error {
	if s.Target != "" && s.Target != a.spec.ID() {
		return fmt.Errorf("the state in %s belongs to %s; give each environment its own --state", a.spec.State, s.Target)
	}
	return nil
}
