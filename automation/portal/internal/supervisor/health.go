package supervisor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

const (
	// defaultHealthInterval is the default of Config.HealthInterval.
	defaultHealthInterval = 30 * time.Second
	// checksPerSecond limits how many health checks begin, so that a large fleet is checked less often instead.
	checksPerSecond = 5
	// maxChecksInFlight limits those in progress, which a cluster that does not respond keeps open.
	maxChecksInFlight = 32
	// checkTimeout limits one of them.
	checkTimeout = time.Minute
)

// monitor holds the latest health check of each cluster. It is safe for concurrent use.
type monitor struct {
	mu       sync.Mutex
	checks   map[string]overview.Check
	attempts map[string]attempt
}

// attempt is the latest time that a cluster's turn came, with its state then.
type attempt struct {
	at         time.Time
	state      rollout.ClusterState
	isInFlight bool
}

// Checks returns the latest health check of each cluster, without trees.
func (s *Supervisor) Checks() map[string]overview.Check {
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	return maps.Clone(s.monitor.checks)
}

// Status returns the fleet's status with the latest health checks.
func (s *Supervisor) Status(ctx context.Context) (*rollout.Status, error) {
	return s.Driver().Overview().Status(ctx, s.Checks())
}

// checkHealth checks the clusters in turn, the one that has waited longest first.
func (s *Supervisor) checkHealth() {
	interval := cmp.Or(max(0, s.config.HealthInterval), defaultHealthInterval)
	limiter := newLimiter()
	var reader overview.Reader
	var readerExpires time.Time
	for {
		if time.Now().After(readerExpires) {
			reader = s.Driver().Overview()
			readerExpires = time.Now().Add(interval)
		}
		if status, err := s.Status(s.lifetime); err == nil { // resumeRuns reports a record that cannot be read
			for _, name := range s.monitor.takeDue(status.Clusters, interval, limiter) {
				s.startCheck(reader, name)
			}
		}
		if await.Sleep(s.lifetime, min(interval, pollInterval)) != nil {
			return
		}
	}
}

// newLimiter allows each poll to begin the checks of its whole interval.
func newLimiter() *rate.Limiter {
	return rate.NewLimiter(checksPerSecond, int(checksPerSecond*pollInterval/time.Second))
}

func (s *Supervisor) startCheck(reader overview.Reader, name string) {
	s.active.Go(func() {
		ctx, cancel := context.WithTimeout(s.lifetime, checkTimeout)
		defer cancel()
		check, err := reader.Check(ctx, name, false)
		s.monitor.finish(name, check, err == nil)
	})
}

// takeDue returns the clusters to check now, and marks them as in flight.
func (m *monitor) takeDue(clusters []rollout.ClusterStatus, interval time.Duration, limiter *rate.Limiter) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var due []rollout.ClusterStatus
	inFlight := 0
	for _, c := range clusters {
		last := m.attempts[c.Name]
		_, wasChecked := m.checks[c.Name]
		isOutdated := c.CheckedAt.IsZero() && (wasChecked || c.State != last.state)
		switch {
		case last.isInFlight:
			inFlight++
		case c.State == rollout.Updating || c.State == rollout.Unlisted:
		case isOutdated || time.Since(last.at) >= interval:
			due = append(due, c)
		}
	}
	slices.SortStableFunc(due, func(a, b rollout.ClusterStatus) int { return m.attempts[a.Name].at.Compare(m.attempts[b.Name].at) })

	var taken []string
	for _, c := range due {
		if inFlight+len(taken) >= maxChecksInFlight || !limiter.Allow() {
			break
		}
		m.attempts[c.Name] = attempt{at: time.Now(), state: c.State, isInFlight: true}
		taken = append(taken, c.Name)
	}
	return taken
}

// finish ends a cluster's turn. If it could not be checked, its earlier check is dropped too.
func (m *monitor) finish(name string, check overview.Check, wasChecked bool) {
	if wasChecked {
		m.store(name, check)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !wasChecked {
		delete(m.checks, name)
	}
	last := m.attempts[name]
	last.isInFlight = false
	m.attempts[name] = last
}

// store keeps a check, unless a later one has ended first.
func (m *monitor) store(name string, check overview.Check) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if check.At.After(m.checks[name].At) {
		check.Tree = nil
		m.checks[name] = check
	}
}
