package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

var errPaused = errors.New("paused")

// syncPass holds the data of one sync.
type syncPass struct {
	*Agent
	// State is the state as this sync last wrote it. A user may have paused or approved since then, so any
	// decision that depends on a pause or an approval is made inside write.
	*state.State
	// requested is true if a user asked for this sync. Such a sync ignores the retry delay and the drift interval.
	requested bool

	remote gitsource.Remote
	// refs is nil until listRefs has succeeded.
	refs      *gitsource.Refs
	overrides map[string]armtemplate.Override
	// secretValues are the secrets that this sync has read, and that must be masked in its messages.
	secretValues []string
	// currentPlaces are the properties that the current commit writes secrets to, once hasLoadedCurrent is set.
	// Every write adds them to the state, so they are stored before a deployment is sent.
	currentPlaces    secrettrace.Places
	hasLoadedCurrent bool
}

// sync runs one sync under the lease, and returns the state that it left.
func (a *Agent) sync(ctx context.Context) (*state.State, error) {
	p := &syncPass{Agent: a}
	began := time.Now()
	if err := p.acquireLease(ctx); err != nil {
		return nil, err
	}
	requests := p.SyncsRequested
	leased, stopRenewing := p.keepLease(ctx, began)
	err := p.runSteps(leased)
	if err != nil {
		if cause := context.Cause(leased); cause != nil {
			err = cause
		}
		err = errors.New(p.mask(err.Error()))
	}
	stopRenewing()

	stored, releaseErr := a.releaseLease(ctx, requests, err)
	maps.DeleteFunc(a.checkouts, func(commit string, _ *checkout) bool {
		return !slices.ContainsFunc(releases(p.State), func(r *state.Release) bool { return r.Commit == commit })
	})
	if err != nil {
		return stored, err
	}
	return stored, releaseErr
}

// runSteps reconciles the current commit even if the next one cannot be found or loaded.
func (p *syncPass) runSteps(ctx context.Context) error {
	if err := p.awaitPendingDeployments(ctx); err != nil {
		return err
	}
	selectErr := p.selectCommit(ctx)
	reconcileErr := p.reconcile(ctx)
	// Both steps read from Git and from the vault, so one outage can fail both. Show its message once.
	isRepeat := selectErr != nil && reconcileErr != nil && selectErr.Error() == reconcileErr.Error()
	if isRepeat || errors.Is(reconcileErr, errPaused) {
		reconcileErr = nil
	}
	p.reportCommitStatuses(ctx)
	publishErr := p.publishPromotion(ctx)
	return errors.Join(selectErr, reconcileErr, publishErr)
}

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

// releases returns the current release and the next one, leaving out any that does not exist.
func releases(s *state.State) []*state.Release {
	return slices.DeleteFunc([]*state.Release{s.Current, s.Next}, func(r *state.Release) bool { return r == nil })
}
