package supervisor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// computeTimeout limits one computation.
	computeTimeout = 30 * time.Minute
	// unusedLifetime is how long an entry stays that no page asks for. A hidden tab asks about once a minute.
	unusedLifetime = 3 * time.Minute
	// The delay before a failed computation is repeated doubles from the first of these to the second.
	minRetryDelay = 2 * time.Second
	maxRetryDelay = 5 * time.Minute
)

// Result is the outcome of work that a page has asked for, and that runs in the background. No request can cancel it for the others.
type Result[T any] struct {
	// Value and Err are those of the latest computation, which began at the time At. That is zero if none has ended.
	Value T
	Err   error
	At    time.Time
	// IsPending says that there is no result yet that is recent enough to show.
	IsPending bool
}

// freshness says how recent a result must be.
type freshness struct {
	// opened is when the page was opened. A failure from before then is not shown, nor a success from more than reuse before.
	opened time.Time
	reuse  time.Duration
	// outdatedBefore is the time before which a result is computed again. It is still shown meanwhile.
	outdatedBefore time.Time
	// wait is how long the caller waits for a computation.
	wait time.Duration
}

// cache runs one kind of computation in the background, and keeps the results by key. It is safe for concurrent use.
type cache[T any] struct {
	// lifetime ends every computation, and owner waits for them.
	lifetime context.Context
	owner    *sync.WaitGroup
	slots    semaphore
	size     int

	mu      sync.Mutex
	entries map[string]*cacheEntry[T]
}

type cacheEntry[T any] struct {
	result Result[T]
	// done is closed when the computation in progress ends. It is nil if there is none.
	done   chan struct{}
	cancel context.CancelFunc

	usedAt, endedAt time.Time
	retryDelay      time.Duration
}

// newCache returns a cache with at most size entries, of which concurrency are computed at once.
func newCache[T any](s *Supervisor, size, concurrency int) *cache[T] {
	return &cache[T]{lifetime: s.lifetime, owner: &s.active, slots: make(semaphore, concurrency), size: size, entries: map[string]*cacheEntry[T]{}}
}

// get returns the latest result for a key, and starts compute if that is not fresh. compute gets the previous value.
func (c *cache[T]) get(ctx context.Context, key string, f freshness, compute func(context.Context, T) (T, error)) Result[T] {
	ctx, cancel := context.WithTimeout(ctx, f.wait)
	defer cancel()
	for {
		result, done := c.lookUp(key, f, compute)
		if done == nil {
			return result
		}
		select {
		case <-done:
			f.outdatedBefore = time.Time{}
		case <-ctx.Done():
			return result
		}
	}
}

// lookUp returns a key's result and, unless that is fresh, the end of the computation that will replace it.
func (c *cache[T]) lookUp(key string, f freshness, compute func(context.Context, T) (T, error)) (Result[T], <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[key]
	if entry == nil {
		c.makeRoom()
		entry = &cacheEntry[T]{cancel: func() {}}
		c.entries[key] = entry
	}
	entry.usedAt = time.Now()

	result := entry.result
	hasFailed := result.Err != nil
	result.IsPending = result.At.IsZero() || result.At.Before(f.opened.Add(-f.reuse)) || hasFailed && result.At.Before(f.opened)
	isRetryDue := hasFailed && time.Since(entry.endedAt) >= entry.retryDelay
	if !result.IsPending && !isRetryDue && !result.At.Before(f.outdatedBefore) || c.lifetime.Err() != nil {
		return result, nil
	}
	if entry.done == nil {
		c.start(entry, compute)
	}
	return result, entry.done
}

func (c *cache[T]) start(entry *cacheEntry[T], compute func(context.Context, T) (T, error)) {
	ctx, cancel := context.WithTimeout(c.lifetime, computeTimeout)
	done, previous := make(chan struct{}), entry.result.Value
	entry.done = done
	entry.cancel = cancel
	c.owner.Go(func() {
		defer close(done)
		defer cancel()
		var result Result[T]
		result.Err = c.slots.acquire(ctx)
		result.At = time.Now()
		if result.Err == nil {
			result.Value, result.Err = compute(ctx, previous)
			c.slots.release()
		}

		c.mu.Lock()
		defer c.mu.Unlock()
		entry.done = nil
		if errors.Is(ctx.Err(), context.Canceled) { // the portal is stopping, or the entry has been removed
			return
		}
		entry.result = result
		entry.endedAt = time.Now()
		entry.retryDelay = min(max(2*entry.retryDelay, minRetryDelay), maxRetryDelay)
		if result.Err == nil {
			entry.retryDelay = 0
		}
	})
}

// makeRoom removes the entry that has gone unused for longest, if the cache is full.
func (c *cache[T]) makeRoom() {
	if len(c.entries) < c.size {
		return
	}
	oldest := slices.MinFunc(slices.Collect(maps.Keys(c.entries)), func(a, b string) int { return c.entries[a].usedAt.Compare(c.entries[b].usedAt) })
	c.entries[oldest].cancel()
	delete(c.entries, oldest)
}

// removeUnused removes the entries that no page asks for any more, and stops their computations.
func (c *cache[T]) removeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, entry := range c.entries {
		if time.Since(entry.usedAt) > unusedLifetime {
			entry.cancel()
			delete(c.entries, key)
		}
	}
}
