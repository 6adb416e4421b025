package agent

import (
	"context"
	"errors"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

var (
	errLeaseHeld = errors.New("another replica holds the lease")
	errLeaseLost = errors.New("the lease expired, so another replica may have taken over; check that the agent can reach its state")
)

// acquireLease takes the lease and loads the state. It also clears a pause that has expired.
func (p *syncPass) acquireLease(ctx context.Context) error {
	stored, err := p.update(ctx, func(s *state.State) error {
		if s.Lease.Holder != p.holder && time.Now().Before(s.Lease.Until) {
			return errLeaseHeld
		}
		if s.Pause != nil && !s.Paused() {
			s.Pause = nil
			s.SyncsRequested++
			s.Record("", "the pause has expired")
		}
		s.Lease = state.Lease{Holder: p.holder, Until: time.Now().UTC().Add(p.spec.Lease), SyncsRequested: s.SyncsRequested}
		return nil
	})
	if err != nil {
		return err
	}
	p.State = stored
	p.requested = stored.SyncPending()
	return nil
}

// keepLease renews the lease until stop is called. If the renewals fail, the returned context is cancelled
// before the lease expires.
func (a *Agent) keepLease(ctx context.Context, acquired time.Time) (leased context.Context, stop func()) {
	leased, cancel := context.WithCancelCause(ctx)
	safeDuration := a.spec.Lease * 9 / 10
	expiry := time.AfterFunc(time.Until(acquired.Add(safeDuration)), func() { cancel(errLeaseLost) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sleep(leased, a.spec.Lease/4, nil) {
			began := time.Now()
			if _, err := a.update(leased, a.renewLease); err == nil {
				expiry.Reset(time.Until(began.Add(safeDuration)))
			}
		}
	}()
	return leased, func() {
		cancel(nil)
		<-done
		expiry.Stop()
	}
}

func (a *Agent) renewLease(s *state.State) error {
	if s.Lease.Holder != a.holder {
		return errLeaseLost
	}
	s.Lease.Until = time.Now().UTC().Add(a.spec.Lease)
	return nil
}

// releaseLease gives up the lease, and records the result of a sync that began after the given number of
// requests. An agent that is stopping records no result, but still releases the lease so that the next agent
// need not wait for it to expire.
func (a *Agent) releaseLease(ctx context.Context, requests int, syncErr error) (*state.State, error) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return a.update(detached, func(s *state.State) error {
		if s.Lease.Holder != a.holder {
			return nil
		}
		s.Lease = state.Lease{}
		if stopping := ctx.Err() != nil; stopping {
			return nil //nolint:nilerr // the lease is released, but an interrupted sync has no result
		}
		s.Synced = time.Now().UTC()
		if requests > s.SyncsHandled {
			s.LastRequestedSync = state.SyncResult{Ended: s.Synced, Failed: syncErr != nil}
		}
		s.SyncsHandled = requests
		s.Error = ""
		if syncErr != nil {
			s.Error = syncErr.Error()
		}
		return nil
	})
}
