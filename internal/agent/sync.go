package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentsecret"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

var (
	errLeased    = errors.New("another replica holds the lease")
	errLeaseLost = errors.New("the lease ran out, so another replica may have taken over; see that the state can be reached")
	errPaused    = errors.New("paused")
)

// pass is one sync.
type pass struct {
	*Agent
	// State is as this pass last wrote it. Others may have paused or approved since, so what depends on
	// that is decided inside write.
	*agentstate.State
	// forced says that someone asked for this sync, which therefore does not wait for any back-off.
	forced bool

	remote gitsource.Remote
	// refs is nil until they have been listed.
	refs  *gitsource.Refs
	given map[string]armtemplate.Given
	// seen are the secrets that a message could repeat.
	seen []string
	// currentPlaces are where the current commit's secrets go, once hasReadCurrent is set. Each write
	// adds them to the state, so they are stored before a deployment is sent.
	currentPlaces  agentsecret.Places
	hasReadCurrent bool
}

func (a *Agent) sync(ctx context.Context) (*agentstate.State, error) {
	p := &pass{Agent: a}
	began := time.Now()
	if err := p.acquire(ctx); err != nil {
		return nil, err
	}
	asked := p.Asked
	held, release := p.hold(ctx, began)
	err := p.work(held)
	if err != nil {
		err = errors.New(p.mask(cmp.Or(context.Cause(held), err).Error()))
	}
	release()

	// Also when the agent is stopping, so that the next need not wait for the lease to run out.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	state, releaseErr := a.update(last, func(s *agentstate.State) error {
		if s.Lease.Holder != a.holder {
			return nil
		}
		if s.Lease = (agentstate.Lease{}); ctx.Err() == nil {
			s.Synced, s.Answered, s.Error = time.Now().UTC(), asked, ""
			if err != nil {
				s.Error = err.Error()
			}
		}
		return nil
	})
	maps.DeleteFunc(a.checkouts, func(commit string, _ *checkout) bool {
		return !slices.ContainsFunc(releases(p.State), func(r *agentstate.Release) bool { return r.Commit == commit })
	})
	return state, cmp.Or(err, releaseErr)
}

// work goes on with the current commit even if the next cannot be found or read.
func (p *pass) work(ctx context.Context) error {
	if err := p.settle(ctx); err != nil {
		return err
	}
	considering := p.consider(ctx)
	tending := p.tend(ctx)
	if errors.Is(tending, errPaused) || considering != nil && tending != nil && considering.Error() == tending.Error() {
		tending = nil
	}
	p.report(ctx)
	return errors.Join(considering, tending, p.publish(ctx))
}

func (p *pass) acquire(ctx context.Context) (err error) {
	p.State, err = p.update(ctx, func(s *agentstate.State) error {
		if s.Lease.Holder != p.holder && time.Now().Before(s.Lease.Until) {
			return errLeased
		}
		s.Lease = agentstate.Lease{Holder: p.holder, Until: time.Now().UTC().Add(p.spec.Lease)}
		if s.Pause != nil && !s.Paused() {
			s.Pause = nil
			s.Asked++
			s.Record("", "the pause has expired")
		}
		return nil
	})
	p.forced = err == nil && p.Asked > p.Answered
	return err
}

// hold renews the lease until it is released. The context ends before the lease does.
func (p *pass) hold(ctx context.Context, acquired time.Time) (held context.Context, release func()) {
	held, cancel := context.WithCancelCause(ctx)
	safe := p.spec.Lease * 9 / 10
	expiry := time.AfterFunc(time.Until(acquired.Add(safe)), func() { cancel(errLeaseLost) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sleep(held, p.spec.Lease/4, nil) {
			began := time.Now()
			if _, err := p.update(held, p.renew); err == nil {
				expiry.Reset(time.Until(began.Add(safe)))
			}
		}
	}()
	return held, func() {
		cancel(nil)
		<-done
		expiry.Stop()
	}
}

func (a *Agent) renew(s *agentstate.State) error {
	if s.Lease.Holder != a.holder {
		return errLeaseLost
	}
	s.Lease.Until = time.Now().UTC().Add(a.spec.Lease)
	return nil
}

// write changes the state, if the lease is still ours.
func (p *pass) write(ctx context.Context, change func(*agentstate.State)) error {
	return p.writeIf(ctx, false, change)
}

// announce is write before a change in Azure. During a pause it fails with errPaused.
func (p *pass) announce(ctx context.Context, change func(*agentstate.State)) error {
	return p.writeIf(ctx, true, change)
}

func (p *pass) writeIf(ctx context.Context, unpaused bool, change func(*agentstate.State)) error {
	state, err := p.update(ctx, func(s *agentstate.State) error {
		if err := p.renew(s); err != nil {
			return err
		}
		if unpaused && s.Paused() {
			return errPaused
		}
		s.SecretPlaces = s.SecretPlaces.With(p.currentPlaces)
		change(s)
		return nil
	})
	if err == nil {
		p.State = state
	}
	return err
}

// update is the way of every change to the state. It logs what the change adds to the history.
func (a *Agent) update(ctx context.Context, change func(*agentstate.State) error) (*agentstate.State, error) {
	var events []agentstate.Event
	state, err := a.state.Update(ctx, func(s *agentstate.State) error {
		if err := a.owns(s); err != nil {
			return err
		}
		s.Target, s.Key = a.spec.Group(), cmp.Or(s.Key, rand.Text())
		before := slices.Clone(s.History)
		err := change(s)
		events = slices.DeleteFunc(slices.Clone(s.History), func(e agentstate.Event) bool { return slices.Contains(before, e) })
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, event := range events {
		a.log.Info(event.Message, "commit", event.Commit)
	}
	return state, nil
}

// owns keeps an agent from pruning what another deployed.
func (a *Agent) owns(s *agentstate.State) error {
	if s.Target != "" && s.Target != a.spec.Group() {
		return fmt.Errorf("the state in %s is that of %s; give each environment its own --state", a.spec.State, s.Target)
	}
	return nil
}

// releases returns the current and the next, as far as there are any.
func releases(s *agentstate.State) []*agentstate.Release {
	return slices.DeleteFunc([]*agentstate.Release{s.Current, s.Next}, func(r *agentstate.Release) bool { return r == nil })
}
