package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/process"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const (
	leaseDuration = time.Minute
	leaseRenewal  = leaseDuration / 4
)

var errLeaseLost = fmt.Errorf("%w: it took over while this one was silent", ErrBusy)

// session is a driver while it holds the lease, and so may change clusters.
type session struct {
	*Driver
	holder string
	// owner marks the processes that it starts.
	owner   string
	sources stacks.Sources
	key     []byte
}

func (d *Driver) session(holder string) *session {
	return &session{Driver: d, holder: holder, owner: holder, sources: d.sources()}
}

// withLease calls work with a context that ends if the lease is lost. If onlyIf is given and refuses the
// record's state, the lease is not even taken, and so cannot stand in another driver's way.
func (d *Driver) withLease(ctx context.Context, onlyIf func(*rulebook.State) error, work func(context.Context, *session) error) error {
	s := d.session(rand.Text())
	if err := d.home.Prepare(ctx); err != nil { // first, so that Git never sees the record
		return err
	}
	if err := s.acquire(ctx, onlyIf); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan struct{})
	var renewer sync.WaitGroup
	renewer.Go(func() { cancel(s.renewUntil(ctx, done)) })
	err := s.prepareHome(ctx)
	if err == nil {
		err = work(ctx, s)
	}
	close(done)
	renewer.Wait()
	if released := s.append(ctx, rulebook.Event{Kind: rulebook.Released}); err == nil {
		err = released
	}
	return err
}

// acquire takes a lease that is free, has run out, or belongs to a process that is gone. Whether a
// holder on another machine lives shows only when it renews, or fails to.
func (s *session) acquire(ctx context.Context, onlyIf func(*rulebook.State) error) error {
	var watched *rulebook.Lease
	for {
		var held, abandoned *rulebook.Lease
		err := s.record.Append(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
			if onlyIf != nil {
				if err := onlyIf(state); err != nil {
					return nil, err
				}
			}
			if held = state.Lease; isLive(held) {
				return nil, nil
			}
			held, abandoned = nil, held
			return s.stamp(ctx, s.leaseEvent()), nil
		})
		switch {
		case err == nil && abandoned != nil && abandoned.Host == process.Host():
			engine.ClearAway(abandoned.Holder)
			return nil
		case err != nil || held == nil:
			return err
		case held.Host == process.Host() || held.Host == "" || watched != nil && *watched != *held:
			return errHeldBy(held)
		case watched == nil:
			watched = held
			s.tell(Event{Message: fmt.Sprintf("waiting up to %s to see whether the driver on %s is alive", leaseDuration, held.Host)})
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// awaitLease waits until nobody holds the lease, and does something each time that it finds it held.
func (d *Driver) awaitLease(ctx context.Context, patience time.Duration, meanwhile func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; {
		var held *rulebook.Lease
		if err := d.record.Read(ctx, func(s *rulebook.State) { held = s.Lease }); err != nil || !isLive(held) {
			return err
		} else if time.Now().After(deadline) {
			return errHeldBy(held)
		}
		if err := cmp.Or(meanwhile(ctx), sleep(ctx, time.Second/10)); err != nil {
			return err
		}
	}
}

func errHeldBy(lease *rulebook.Lease) error {
	if lease.Host == "" {
		return fmt.Errorf("%w (a Temporal workflow); wait for it, or cancel it", ErrBusy)
	}
	return fmt.Errorf("%w (process %d on %s); wait for it, or stop it", ErrBusy, lease.PID, lease.Host)
}

func isLive(lease *rulebook.Lease) bool {
	return lease != nil && time.Now().Before(lease.Until) && !process.IsGone(lease.Host, lease.PID)
}

func (s *session) leaseEvent() rulebook.Event {
	lease := rulebook.Lease{Holder: s.holder, Host: process.Host(), PID: os.Getpid(), Until: time.Now().Add(leaseDuration).UTC()}
	return rulebook.Event{Kind: rulebook.Leased, Lease: &lease}
}

// renewUntil goes on after the context ends, since operations in flight are still finishing.
func (s *session) renewUntil(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(leaseRenewal)
	defer ticker.Stop()
	for renewed := time.Now(); ; {
		select {
		case <-done:
			return nil
		case <-ticker.C:
		}
		attempt := time.Now()
		if err := s.append(ctx, s.leaseEvent()); err == nil {
			renewed = attempt
		} else if errors.Is(err, errLeaseLost) || time.Since(renewed) >= leaseDuration/2 {
			return err
		}
	}
}

// append writes an event, unless the lease is lost. What has happened is recorded even after the
// context ends.
func (s *session) append(ctx context.Context, e rulebook.Event) error {
	return s.decide(ctx, func(*rulebook.State) (*rulebook.Event, error) { return &e, nil })
}

// decide is append for an event that depends on the latest state.
func (s *session) decide(ctx context.Context, decide func(*rulebook.State) (*rulebook.Event, error)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRenewal)
	defer cancel()
	return s.record.Append(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
		if state.Lease == nil || state.Lease.Holder != s.holder {
			return nil, errLeaseLost
		}
		e, err := decide(state)
		if e == nil {
			return nil, err
		}
		return s.stamp(ctx, *e), err
	})
}

func (d *Driver) stamp(ctx context.Context, e rulebook.Event) *rulebook.Event {
	e.At, e.By = time.Now().UTC(), d.actor(ctx)
	return &e
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
