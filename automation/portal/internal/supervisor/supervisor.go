// Package supervisor does a portal's background work on one fleet. It resumes any run that can advance,
// reloads the fleet's description, checks health, computes what pages ask for, and can start a run when something changes.
// It knows nothing of HTTP.
package supervisor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// Config describes the fleet to supervise. Its fields are documented on portal.Fleet.
type Config struct {
	Load    func(context.Context) (*fleet.Fleet, error)
	Options rollout.Options
	Watch   time.Duration

	HealthInterval time.Duration
}

// Supervisor owns a fleet's driver and the goroutines that use it. It is safe for concurrent use.
type Supervisor struct {
	config Config
	name   string
	log    *slog.Logger

	// lifetime ends at Stop.
	lifetime context.Context
	stop     context.CancelFunc
	// active counts the background loops and the requests that are using the driver.
	active sync.WaitGroup
	wake   chan struct{}
	// These each allow one run to be started at a time, because that is expensive.
	starting, startingRollback semaphore
	monitor                    monitor
	results

	mu     sync.Mutex
	driver *rollout.Driver
	// backgroundErrors holds the latest error of each background task that is failing, by its summary.
	backgroundErrors map[string]string
}

// New loads and validates a fleet, and opens a driver for it. The supervisor outlives ctx, so the caller
// must close it.
func New(ctx context.Context, config Config, log *slog.Logger) (*Supervisor, error) {
	f, err := config.Load(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.Validate(); err != nil {
		return nil, err
	}
	driver, err := rollout.Open(ctx, f, config.Options)
	if err != nil {
		return nil, err
	}
	driver, _ = driver.Discover(ctx) // the first reload reports the error
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Supervisor{
		config:           config,
		name:             f.Name,
		log:              log.With("fleet", f.Name),
		lifetime:         lifetime,
		stop:             stop,
		wake:             make(chan struct{}, 1),
		startingRollback: make(semaphore, 1),
		starting:         make(semaphore, 1),
		monitor:          monitor{checks: map[string]overview.Check{}, attempts: map[string]attempt{}},
		driver:           driver,
		backgroundErrors: map[string]string{},
	}
	s.results = newResults(s)
	return s, nil
}

// Name returns the fleet's name.
func (s *Supervisor) Name() string { return s.name }

// Start starts the background loops.
func (s *Supervisor) Start() {
	s.active.Go(s.resumeRuns)
	s.active.Go(s.watch)
	s.active.Go(s.checkHealth)
	s.active.Go(s.removeUnusedResults)
}

// Stop cancels the background loops and the requests in progress, without waiting for them.
func (s *Supervisor) Stop() { s.stop() }

// Close calls Stop, waits for the loops and the requests to return, and closes the driver.
func (s *Supervisor) Close() error {
	s.stop()
	s.active.Wait()
	return s.Driver().Close()
}

// BeginRequest makes Close wait until end is called. The returned context also ends at Stop.
// BeginRequest must not be called once Close has begun.
func (s *Supervisor) BeginRequest(ctx context.Context) (_ context.Context, end func()) {
	s.active.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(s.lifetime, cancel)
	return ctx, func() {
		detach()
		cancel()
		s.active.Done()
	}
}

// Driver returns the driver for the last valid description. An invalid fleet file therefore never prevents
// anyone from controlling a run or rolling back.
func (s *Supervisor) Driver() *rollout.Driver {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.driver
}

// Reload loads the description again, and returns a driver for it.
func (s *Supervisor) Reload(ctx context.Context) (*rollout.Driver, error) {
	driver, err := s.loadDriver(ctx)
	if ctx.Err() == nil {
		s.setBackgroundError("The fleet's description cannot be loaded", err)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.driver = driver
	return driver, nil
}

func (s *Supervisor) loadDriver(ctx context.Context) (*rollout.Driver, error) {
	f, err := s.config.Load(ctx)
	if err != nil {
		return nil, err
	}
	driver, err := s.Driver().Reload(f)
	if err != nil {
		return nil, err
	}
	return driver.Discover(ctx)
}

// StartRun calls start while no other rollout of this fleet is being started. The new run then executes in
// the background.
func (s *Supervisor) StartRun(ctx context.Context, start func() (id string, isNew bool, err error)) (id string, isNew bool, err error) {
	return s.startOne(ctx, s.starting, start)
}

// StartRollback is StartRun for a rollback, which never waits for a rollout to be planned.
func (s *Supervisor) StartRollback(ctx context.Context, start func() (id string, isNew bool, err error)) (id string, isNew bool, err error) {
	return s.startOne(ctx, s.startingRollback, start)
}

func (s *Supervisor) startOne(ctx context.Context, turn semaphore, start func() (string, bool, error)) (string, bool, error) {
	defer s.Wake()
	if err := turn.acquire(ctx); err != nil {
		return "", false, err
	}
	defer turn.release()
	return start()
}

// Wake makes the supervisor check now, rather than at its next poll, whether a run can advance.
func (s *Supervisor) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// BackgroundErrors returns the current errors of the background tasks, which no request has received.
func (s *Supervisor) BackgroundErrors() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []string
	for _, summary := range slices.Sorted(maps.Keys(s.backgroundErrors)) {
		all = append(all, summary+": "+s.backgroundErrors[summary])
	}
	return all
}

// setBackgroundError stores a task's error, and logs it unless it is unchanged. A nil error clears it.
func (s *Supervisor) setBackgroundError(summary string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.backgroundErrors, summary)
		return
	}
	isStopping := s.lifetime.Err() != nil
	if isStopping || s.backgroundErrors[summary] == err.Error() {
		return
	}
	s.backgroundErrors[summary] = err.Error()
	s.log.Error(summary, "error", err)
}
