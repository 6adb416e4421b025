// Package portal serves fleets over HTTP: a JSON API, and web pages for operators. It executes runs in the
// background, and resumes those that were left unfinished before it started.
//
// A Portal uses only relative links, so it can be mounted under any prefix:
//
//	mux.Handle("/deploy/", http.StripPrefix("/deploy", p))
package portal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// Role is a set of permissions in a fleet. Every role may view. An operator cannot approve, and an approver
// cannot operate.
type Role string

// The roles that a caller can have in a fleet.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Approver Role = "approver"
)

// Identity is an authenticated caller.
type Identity struct {
	// Name is saved in the run record. It is also how forbidSelfApproval recognizes who started a run.
	Name string
	// Roles say what the caller may do.
	Roles []Role
}

// Options configure a Portal.
type Options struct {
	// Identify returns who makes a request and their roles in a fleet, or false if the request is not
	// authenticated. For the list of fleets and the metrics it is called with an empty fleet, and then once
	// for each fleet. If Identify is nil, every request that needs a role is refused.
	Identify func(r *http.Request, fleet string) (Identity, bool)
	// Log receives the errors of background work, which no request returns. The default is standard error.
	Log *slog.Logger
	// Home, if set, is a link in each page's header that leads back to your own site.
	Home Link
}

// Link is a hyperlink. Its URL should be absolute, or begin with a slash.
type Link struct{ Text, URL string }

// Fleet is a fleet that a portal serves.
type Fleet struct {
	// Load returns the fleet's current description, from a file or your own database. It is called before
	// each plan and each run, and in the background: at each Watch interval, or else every 15 seconds to 5 minutes, less
	// often the longer it takes. The name and the backend must not change.
	Load func(context.Context) (*fleet.Fleet, error)
	// Options configure the fleet's driver, including its own secrets and credentials.
	Options rollout.Options
	// Watch, if set, is how often to check the fleet's sources, description and referenced stacks for a
	// change. A change starts a run. See rollout.Request.IfChanged.
	Watch time.Duration
	// HealthInterval is how often each cluster's health is checked in the background. The default is 30s. At most five checks
	// begin each second, so a large fleet is checked less often.
	HealthInterval time.Duration
}

// Portal is an http.Handler. It is safe for concurrent use.
type Portal struct {
	options  Options
	handler  http.Handler
	requests *prometheus.CounterVec
	// streams has one element for each open event stream.
	streams chan struct{}

	mu          sync.Mutex
	supervisors map[string]*supervisor.Supervisor
	closed      bool
}

// New returns a portal with no fleets yet. The caller closes it.
func New(options Options) *Portal {
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil)) // Pulumi's SDK silences slog's default logger
	}
	p := &Portal{
		options:     options,
		requests:    newRequestCounter(),
		streams:     make(chan struct{}, maxStreams),
		supervisors: map[string]*supervisor.Supervisor{},
	}
	p.handler = p.routes()
	return p
}

// ServeHTTP handles a request whose path has had the portal's prefix removed.
func (p *Portal) ServeHTTP(w http.ResponseWriter, r *http.Request) { p.handler.ServeHTTP(w, r) }

// Add loads a fleet, and serves it under its name until Remove or Close, even if ctx ends before that.
func (p *Portal) Add(ctx context.Context, f Fleet) error {
	s, err := supervisor.New(ctx, supervisor.Config(f), p.options.Log)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.supervisors[s.Name()] != nil {
		closeErr := s.Close()
		return errors.Join(fmt.Errorf("the portal is closed, or already has a fleet named %s", s.Name()), closeErr)
	}
	p.supervisors[s.Name()] = s
	s.Start()
	return nil
}

// Remove stops serving one fleet, in the same way as Close.
func (p *Portal) Remove(name string) error {
	p.mu.Lock()
	s := p.supervisors[name]
	delete(p.supervisors, name)
	p.mu.Unlock()
	if s == nil {
		return fmt.Errorf("the portal has no fleet %s", name)
	}
	return s.Close()
}

// Close ends the event streams, starts no new work, and returns when Pulumi's operations in progress have
// finished. Runs stay unfinished, and the next portal resumes them. Call Close before http.Server.Shutdown,
// which waits for the streams.
func (p *Portal) Close() error {
	p.mu.Lock()
	supervisors := slices.Collect(maps.Values(p.supervisors))
	p.supervisors = nil
	p.closed = true
	p.mu.Unlock()
	for _, s := range supervisors { // stop them all first, so that they shut down in parallel
		s.Stop()
	}
	var errs []error
	for _, s := range supervisors {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}

func (p *Portal) isClosed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed
}

// served returns the supervisors of all fleets, sorted by name.
func (p *Portal) served() []*supervisor.Supervisor {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []*supervisor.Supervisor
	for _, name := range slices.Sorted(maps.Keys(p.supervisors)) {
		all = append(all, p.supervisors[name])
	}
	return all
}

// attachFleet sets the fleet that a call is about. Closing the fleet cancels the call's context, and waits
// until detach is called.
func (c *call) attachFleet(name string) (detach func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.supervisors[name]
	switch {
	case c.closed:
		return nil, &refusal{Message: "the portal is stopping; try again in a moment", status: http.StatusServiceUnavailable}
	case s == nil:
		return nil, &refusal{Message: fmt.Sprintf("there is no fleet %q; see /api/fleets", name), Field: "fleet", status: http.StatusNotFound}
	}
	c.fleet = s
	c.ctx, detach = s.BeginRequest(c.ctx)
	return detach, nil
}
