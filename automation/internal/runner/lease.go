package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/internal/process"
)

// The fleet lock is a lease in the run record: an event that names its holder, and that expires unless renewed.
const (
	leaseDuration = time.Minute
	leaseRenewal  = leaseDuration / 4
)

// ErrBusy is matched when another process holds the fleet lock.
var ErrBusy = errors.New("another rollout holds this fleet's lock")

var errLeaseLost = fmt.Errorf("%w: it took the lock over after this process failed to renew it", ErrBusy)

// lease is one holder's claim to the fleet lock. It implements deploy.Journal.
type lease struct {
	holder string
	record *record.Record
	stamp  func(context.Context, rulebook.Event) *rulebook.Event
}

func (r *Runner) leaseOf(holder string) lease {
	return lease{holder: holder, record: r.Record, stamp: r.stamp}
}

// Decide appends even after the context has ended, because what has happened must still be recorded.
func (l lease) Decide(ctx context.Context, decide func(*rulebook.State) (*rulebook.Event, error)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRenewal)
	defer cancel()
	return l.record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		if s.Lease == nil || s.Lease.Holder != l.holder {
			return nil, errLeaseLost
		}
		event, err := decide(s)
		if event == nil {
			return nil, err
		}
		return l.stamp(ctx, *event), err
	})
}

func appendEvent(ctx context.Context, journal deploy.Journal, event rulebook.Event) error {
	return journal.Decide(ctx, func(*rulebook.State) (*rulebook.Event, error) { return &event, nil })
}

// claim returns the event that takes or renews the lease for this process.
func (l lease) claim() rulebook.Event {
	claimed := &rulebook.Lease{Holder: l.holder, Host: process.Host(), PID: os.Getpid(), Until: time.Now().Add(leaseDuration).UTC()}
	return rulebook.Event{Kind: rulebook.Leased, Lease: claimed}
}

func (l lease) release(ctx context.Context) error {
	return appendEvent(ctx, l, rulebook.Event{Kind: rulebook.Released})
}

// renewUntil renews the lease until done is closed, or returns why it could not. It continues after the context has
// ended, because operations in flight are still finishing then.
func (l lease) renewUntil(ctx context.Context, done <-chan struct{}) error {
	ticker := time.NewTicker(leaseRenewal)
	defer ticker.Stop()
	renewed := time.Now()
	for {
		select {
		case <-done:
			return nil
		case <-ticker.C:
		}
		attempted := time.Now()
		err := appendEvent(ctx, l, l.claim())
		switch {
		case err == nil:
			renewed = attempted
		case errors.Is(err, errLeaseLost) || time.Since(renewed) >= leaseDuration/2:
			return err
		}
	}
}

// withLock calls work while it holds the fleet lock, with a context that ends if the lock is lost. If precondition
// is given and refuses the record's state, the lock is not even taken, so it cannot make another process fail.
func (r *Runner) withLock(ctx context.Context, precondition func(*rulebook.State) error, work func(context.Context, deploy.Session) error) error {
	if err := r.Backend.Prepare(ctx); err != nil { // this comes first, so that Git never sees the record
		return err
	}
	l := r.leaseOf(rand.Text())
	if err := r.acquire(ctx, l, precondition); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan struct{})
	var renewer sync.WaitGroup
	renewer.Go(func() { cancel(l.renewUntil(ctx, done)) })

	session, err := r.newSession(ctx, l, l.holder)
	if err == nil {
		err = work(ctx, session)
	}
	close(done)
	renewer.Wait()
	releaseErr := l.release(ctx)
	return cmp.Or(err, releaseErr)
}

// newSession creates the folders and keys that are missing. owner marks the Pulumi processes of the session.
func (r *Runner) newSession(ctx context.Context, l lease, owner string) (deploy.Session, error) {
	r.KeyMutex.Lock()
	defer r.KeyMutex.Unlock()
	if err := r.Backend.Prepare(ctx); err != nil {
		return deploy.Session{}, err
	}
	pulumiEngine := r.Backend.EngineFor(owner, r.Grace)
	key, err := r.Backend.EnsureFingerprintKey(ctx, pulumiEngine)
	if err != nil {
		return deploy.Session{}, err
	}
	return deploy.Session{Journal: l, Engine: pulumiEngine, Sources: r.Deployer.NewSources(), Key: key}, nil
}

// acquire takes a lease that is free, has expired, or belongs to a process on this machine that has ended. Whether
// a holder on another machine is alive shows only when it renews the lease or fails to, so acquire waits for that.
func (r *Runner) acquire(ctx context.Context, l lease, precondition func(*rulebook.State) error) error {
	var watched *rulebook.Lease
	for {
		var existing *rulebook.Lease
		var acquired bool
		err := r.Record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
			if precondition != nil {
				if err := precondition(s); err != nil {
					return nil, err
				}
			}
			existing = s.Lease
			acquired = !IsLive(existing)
			if !acquired {
				return nil, nil
			}
			return r.stamp(ctx, l.claim()), nil
		})
		if err != nil {
			return err
		}
		if acquired {
			if existing != nil && existing.Host == process.Host() {
				r.Pulumi.KillOrphans(existing.Holder)
			}
			return nil
		}

		isOnOtherMachine := existing.Host != "" && existing.Host != process.Host()
		wasRenewed := watched != nil && *watched != *existing
		if !isOnOtherMachine || wasRenewed {
			return errHeldBy(existing)
		}
		if watched == nil {
			watched = existing
			message := fmt.Sprintf("waiting up to %s to see whether the rollout on %s, which holds this fleet's lock, is still running", leaseDuration, existing.Host)
			r.Notifier.Progress(notify.Event{Message: message})
		}
		if err := await.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// awaitUnlocked waits until nobody holds the fleet lock. It calls whileHeld, if given, each time that it finds
// the lock held.
func (r *Runner) awaitUnlocked(ctx context.Context, timeout time.Duration, whileHeld func(context.Context) error) error {
	const pollInterval = time.Second / 10
	deadline := time.Now().Add(timeout)
	for {
		var existing *rulebook.Lease
		if err := r.Record.Read(ctx, func(s *rulebook.State) { existing = s.Lease }); err != nil {
			return err
		}
		if !IsLive(existing) {
			return nil
		}
		if time.Now().After(deadline) {
			return errHeldBy(existing)
		}
		if whileHeld != nil {
			if err := whileHeld(ctx); err != nil {
				return err
			}
		}
		if err := await.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func errHeldBy(existing *rulebook.Lease) error {
	if existing.Host == "" {
		return fmt.Errorf("%w (a Temporal workflow); wait for it, or cancel it", ErrBusy)
	}
	return fmt.Errorf("%w (process %d on %s); wait for it, or stop it", ErrBusy, existing.PID, existing.Host)
}

// IsLive reports whether a lease, which may be nil, has neither expired nor lost its process.
func IsLive(l *rulebook.Lease) bool {
	return l != nil && time.Now().Before(l.Until) && !process.IsGone(l.Host, l.PID)
}
