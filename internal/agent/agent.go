// Package agent pulls ARM templates from Git, deploys them, and watches what they made.
//
// Each sync begins from the stored state, and writes what it is about to do before it does it. So the
// process can be killed at any point, and any replica can go on.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	// shortestRest bounds the rate of syncs, however many webhooks come.
	shortestRest = 500 * time.Millisecond
	firstRetry   = 30 * time.Second
	longestRetry = 30 * time.Minute
)

// Agent serves one environment. Run is called once; the other methods are safe for concurrent use.
type Agent struct {
	spec    agentspec.Spec
	log     *slog.Logger
	azure   *arm.Client
	secrets *secretReader
	metrics *metrics

	state *agentstate.Document[agentstate.State]
	// earlier is read, and later is written. Either may be nil.
	earlier, later *agentstate.Document[agentstate.Promotion]

	// holder names this process in the lease.
	holder string
	wake   chan struct{}
	// checkouts are by commit. Only Run uses them.
	checkouts map[string]*checkout
}

// New takes normalised settings. It uses no network yet.
func New(spec agentspec.Spec, log *slog.Logger) (*Agent, error) {
	azure, err := arm.NewClient()
	if err != nil {
		return nil, err
	}
	a := &Agent{
		spec: spec, log: log, azure: azure, secrets: newSecretReader(azure), metrics: newMetrics(),
		holder: rand.Text(), wake: make(chan struct{}, 1), checkouts: map[string]*checkout{},
	}
	a.state, err = agentstate.OpenState(spec.State, azure.Credential())
	if err == nil && spec.PromoteFrom != "" {
		a.earlier, err = agentstate.OpenPromotion(spec.PromoteFrom, azure.Credential())
	}
	if err == nil && spec.PromoteTo != "" {
		a.later, err = agentstate.OpenPromotion(spec.PromoteTo, azure.Credential())
	}
	return a, err
}

// Run syncs until the context ends. A deployment under way then goes on in Azure, and the next agent
// picks it up.
func (a *Agent) Run(ctx context.Context) {
	scratch.Sweep()
	for failures := 0; ; {
		began := time.Now()
		state, err := a.sync(ctx)
		var rest time.Duration
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errLeased):
			rest = min(a.spec.Lease/4, 5*time.Second)
			a.log.Debug("another replica is syncing")
		case err != nil:
			failures++
			rest = a.backOff(failures)
			a.log.Error("sync failed", "error", err.Error(), "failures", failures, "retryIn", rest.String())
			a.metrics.observeSync("error", began)
		default:
			failures, rest = 0, a.restAfter(state)
			a.log.Debug("synced", "took", time.Since(began).String(), "nextIn", rest.String())
			a.metrics.observeSync("ok", began)
		}
		if !sleep(ctx, shortestRest, nil) || !sleep(ctx, rest-shortestRest, a.wake) {
			return
		}
	}
}

// Wake starts a sync soon. Any number of calls during one lead to one more.
func (a *Agent) Wake() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *Agent) backOff(failures int) time.Duration {
	return min(min(a.spec.Interval, firstRetry)<<min(failures-1, 16), longestRetry)
}

func (a *Agent) restAfter(s *agentstate.State) time.Duration {
	rest := a.spec.Interval
	if s.Pause != nil && !s.Pause.Until.IsZero() {
		rest = min(rest, time.Until(s.Pause.Until))
	}
	switch {
	case s.Asked > s.Answered:
		return 0
	case s.Current == nil || s.Paused():
		return rest
	case s.Current.Phase == agentstate.Deploying:
		return 0
	case s.Current.Phase == agentstate.Verifying:
		return min(rest, time.Since(s.Current.Since)/4, 15*time.Second)
	case s.Current.Phase == agentstate.Failed:
		return min(rest, time.Until(s.Current.Retry))
	}
	return rest
}

// sleep reports whether the context lasts.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
