package record_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
)

var errReset = errors.New("connection reset")

// fault simulates a network failure between a writer and the bucket. It calls write if the request arrives.
type fault func(ctx context.Context, write func() error) error

var faults = map[string]fault{
	"the reply is lost": func(_ context.Context, write func() error) error {
		_ = write()
		return errReset
	},
	"the reply never comes": func(ctx context.Context, write func() error) error {
		_ = write()
		<-ctx.Done()
		return ctx.Err()
	},
	"the client retries by itself": func(_ context.Context, write func() error) error {
		_ = write()
		return fs.ErrExist
	},
	"the request is lost": func(context.Context, func() error) error { return errReset },
	"the request arrives after the deadline": func(_ context.Context, write func() error) error {
		time.Sleep(31 * time.Second)
		return write()
	},
}

// link is one writer's connection to a bucket.
type link struct {
	*bucket
	// next returns the fault of the next write, or nil. delay returns how long the next request takes.
	next  func() fault
	delay func() time.Duration
}

func (l link) Create(ctx context.Context, key string, data []byte) error {
	write := func() error { return l.bucket.Create(context.WithoutCancel(ctx), key, data) }
	fail := l.next()
	time.Sleep(l.delay())
	if fail == nil {
		return write()
	}
	return fail(ctx, write)
}

func (l link) Get(ctx context.Context, key string) ([]byte, error) {
	time.Sleep(l.delay())
	return l.bucket.Get(ctx, key)
}

func failingOnce(b *bucket, f fault) link {
	pending := make(chan fault, 1)
	pending <- f
	close(pending)
	return link{b, func() fault { return <-pending }, func() time.Duration { return 0 }}
}

func TestAWriteIsRecordedOnceDespiteNetworkFaults(t *testing.T) {
	for name, f := range faults {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBucket()
				require.NoError(t, add(t.Context(), record.New(failingOnce(b, f)), leasedTo("me")))
				time.Sleep(time.Minute)
				assert.Len(t, eventsOf(t, b), 1)
			})
		})
	}
}

func TestAWriteIsRecognisedAfterTheCallersDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBucket()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, add(ctx, record.New(failingOnce(b, faults["the reply never comes"])), leasedTo("me")))
		assert.Len(t, eventsOf(t, b), 1)
	})
}

func TestAnIdenticalEventOfAnotherWriterIsNotMistakenForOurOwn(t *testing.T) {
	b := newBucket()
	overtaken := failingOnce(b, func(ctx context.Context, _ func() error) error {
		assert.NoError(t, add(ctx, record.New(b), leasedTo("same")))
		return errReset
	})
	require.NoError(t, add(t.Context(), record.New(overtaken), leasedTo("same")))
	assert.Len(t, eventsOf(t, b), 2)
}

// silent is a store that never answers one kind of request, even after the context has ended.
type silent struct {
	*bucket
	method string
	until  chan struct{}
}

func (s silent) hang(method string) {
	if method == s.method {
		<-s.until
	}
}

func (s silent) Create(ctx context.Context, key string, data []byte) error {
	s.hang("Create")
	return s.bucket.Create(ctx, key, data)
}

func (s silent) Get(ctx context.Context, key string) ([]byte, error) {
	s.hang("Get")
	return s.bucket.Get(ctx, key)
}

func (s silent) List(ctx context.Context, prefix string, limit int) ([]string, error) {
	s.hang("List")
	return s.bucket.List(ctx, prefix, limit)
}

func TestEveryRequestToTheStoreHasADeadline(t *testing.T) {
	for _, method := range []string{"Create", "Get", "List"} {
		synctest.Test(t, func(t *testing.T) {
			s := silent{newBucket(), method, make(chan struct{})}
			defer close(s.until)
			err := add(t.Context(), record.New(s), leasedTo("me"))
			assert.ErrorIs(t, err, context.DeadlineExceeded, method)
			assert.ErrorContains(t, err, "in s3://state: the store did not answer within 30s", method)
		})
	}
}

// unreliable delays every request, and fails half of the writes, but never three in a row.
func unreliable(b *bucket, seed, writer uint64) link {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, writer))
	names := slices.Sorted(maps.Keys(faults))
	inARow := 0
	next := func() fault {
		mu.Lock()
		defer mu.Unlock()
		if inARow == 2 || random.IntN(2) == 0 {
			inARow = 0
			return nil
		}
		inARow++
		return faults[names[random.IntN(len(names))]]
	}
	delay := func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(random.Int64N(int64(500 * time.Millisecond)))
	}
	return link{b, next, delay}
}

func TestTwoWritersOnAnUnreliableStoreRecordEachStepOnce(t *testing.T) {
	const steps = 60
	for seed := range uint64(25) {
		synctest.Test(t, func(t *testing.T) {
			b := newBucket()
			var writers sync.WaitGroup
			for writer := range uint64(2) {
				r := record.New(unreliable(b, seed, writer))
				writers.Go(func() {
					for step := range steps {
						assert.NoError(t, add(t.Context(), r, leasedTo(fmt.Sprint(writer, "/", step))), "seed %d", seed)
						assert.NoError(t, add(t.Context(), r, leasedTo("both")), "seed %d", seed)
					}
				})
			}
			writers.Wait()
			time.Sleep(time.Minute) // for requests that are still on their way

			want := map[string]int{"both": 2 * steps}
			for step := range steps {
				want[fmt.Sprint("0/", step)] = 1
				want[fmt.Sprint("1/", step)] = 1
			}
			got := map[string]int{}
			var sum rulebook.State
			for _, event := range eventsOf(t, b) {
				got[event.Lease.Holder]++
				sum.Apply(event)
			}
			assert.Equal(t, want, got, "seed %d", seed)
			assert.Equal(t, sum, stateOf(t, b), "seed %d", seed)
		})
	}
}
