// Package agent pulls ARM templates from Git, deploys them, and monitors the health of the resulting apps.
//
// Each sync starts from the stored state, and records each change there before it makes that change in
// Azure. The process can therefore be killed at any point, and any replica can resume its work.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	// minSyncDelay limits the rate of syncs, however many webhooks arrive.
	minSyncDelay    = 500 * time.Millisecond
	firstRetryDelay = 30 * time.Second
	maxRetryDelay   = 30 * time.Minute
)

// Agent syncs one environment. Call Run once; the other methods are safe for concurrent use.
type Agent struct {
	spec    config.Spec
	log     *slog.Logger
	azure   *armops.Client
	secrets *secretReader
	metrics *metrics

	store *state.Document[state.State]
	// promoteFrom is read and promoteTo is written. Each is nil unless its flag is set.
	promoteFrom, promoteTo *state.Document[state.Promotion]

	// holder identifies this process in the lease.
	holder string
	wake   chan struct{}
	// checkouts caches loaded templates by commit. Only Run uses it.
	checkouts map[string]*checkout
}

// New returns an agent for settings that have been normalised. It makes no network request.
func New(spec config.Spec, log *slog.Logger) (*Agent, error) {
	azure, err := armops.NewClient()
	if err != nil {
		return nil, err
	}
	a := &Agent{
		spec: spec, log: log, azure: azure, secrets: newSecretReader(azure.Credential()), metrics: newMetrics(),
		holder: rand.Text(), wake: make(chan struct{}, 1), checkouts: map[string]*checkout{},
	}
	a.store, err = state.OpenState(spec.State, azure.Credential())
	if err != nil {
		return nil, err
	}
	if spec.PromoteFrom != "" {
		a.promoteFrom, err = state.OpenPromotion(spec.PromoteFrom, azure.Credential())
		if err != nil {
			return nil, err
		}
	}
	if spec.PromoteTo != "" {
		a.promoteTo, err = state.OpenPromotion(spec.PromoteTo, azure.Credential())
		if err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Run syncs until the context is cancelled. A deployment that is in progress at that point continues in
// Azure, and the next agent to start waits for its outcome.
func (a *Agent) Run(ctx context.Context) {
	scratch.Sweep()
	failures := 0
	for {
		began := time.Now()
		stored, err := a.sync(ctx)
		var delay time.Duration
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errLeaseHeld):
			delay = min(a.spec.Lease/4, 5*time.Second)
			a.log.Debug("another replica is syncing")
		case err != nil:
			failures++
			delay = a.retryDelay(failures)
			a.log.Error("sync failed", "error", err.Error(), "failures", failures, "retryIn", delay.String())
			a.metrics.observeSync("error", began)
		default:
			failures = 0
			delay = a.nextSyncDelay(stored)
			a.log.Debug("synced", "took", time.Since(began).String(), "nextIn", delay.String())
			a.metrics.observeSync("ok", began)
		}
		if !sleep(ctx, minSyncDelay, nil) {
			return
		}
		if !sleep(ctx, delay-minSyncDelay, a.wake) {
			return
		}
	}
}

// Wake starts a sync without waiting for the interval. All the calls made during a sync result in one more sync.
func (a *Agent) Wake() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// retryDelay doubles with each consecutive failure.
func (a *Agent) retryDelay(failures int) time.Duration {
	first := min(a.spec.Interval, firstRetryDelay)
	doublings := min(failures-1, 16)
	return min(first<<doublings, maxRetryDelay)
}

// nextSyncDelay returns how long to wait after a successful sync that left the state s.
func (a *Agent) nextSyncDelay(s *state.State) time.Duration {
	delay := a.spec.Interval
	if s.Pause != nil && !s.Pause.Until.IsZero() {
		delay = min(delay, time.Until(s.Pause.Until))
	}
	switch {
	case s.SyncPending():
		return 0
	case s.Current == nil || s.Paused():
		return delay
	case s.Current.Phase == state.Deploying:
		return 0
	case s.Current.Phase == state.Verifying:
		return min(delay, time.Since(s.Current.Since)/4, 15*time.Second)
	case s.Current.Phase == state.Failed:
		return min(delay, time.Until(s.Current.Retry))
	}
	return delay
}

// sleep waits for d or for a signal on wake. It returns false if the context has been cancelled.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
