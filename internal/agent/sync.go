package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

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

// releases returns the current release and the next one, leaving out any that does not exist.
func releases(s *state.State) []*state.Release {
	return slices.DeleteFunc([]*state.Release{s.Current, s.Next}, func(r *state.Release) bool { return r == nil })
}
