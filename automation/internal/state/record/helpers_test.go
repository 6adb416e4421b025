package record_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
)

// bucket is an in-memory stand-in for a store. Like a real bucket it fails once the context has ended.
type bucket struct {
	mu            sync.Mutex
	objects       map[string]string
	reads, listed int
}

func newBucket() *bucket { return &bucket{objects: map[string]string{}} }

func (b *bucket) String() string { return "s3://state" }

func (b *bucket) Create(ctx context.Context, key string, data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, taken := b.objects[key]; taken {
		return fs.ErrExist
	}
	b.objects[key] = string(data)
	return nil
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reads++
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	data, found := b.objects[key]
	if !found {
		return nil, fs.ErrNotExist
	}
	return []byte(data), nil
}

func (b *bucket) List(ctx context.Context, prefix string, limit int) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(b.objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	slices.Sort(keys)
	keys = keys[:min(limit, len(keys))]
	b.reads++
	b.listed += len(keys)
	return keys, ctx.Err()
}

func (b *bucket) deleteEvents(first, last int) {
	for number := first; number <= last; number++ {
		delete(b.objects, eventKey(number))
	}
}

func (b *bucket) deleteSnapshots() {
	maps.DeleteFunc(b.objects, func(key, _ string) bool { return strings.HasPrefix(key, "snapshots/") })
}

func eventKey(number int) string { return fmt.Sprintf("events/%012d.json", number) }

func snapshotKey(number int) string {
	return fmt.Sprintf("snapshots/%012d.json", 999_999_999_999-number)
}

// leasedTo returns an event that is valid in any state, and whose effect is visible in the state.
func leasedTo(holder any) rulebook.Event {
	return rulebook.Event{Kind: rulebook.Leased, Lease: &rulebook.Lease{Holder: fmt.Sprint(holder)}}
}

func add(ctx context.Context, r *record.Record, event rulebook.Event) error {
	return r.Append(ctx, func(*rulebook.State) (*rulebook.Event, error) { return &event, nil })
}

// bucketWith returns a record with a number of Leased events, each with its own number as the holder.
// Every hundredth event has a snapshot.
func bucketWith(t *testing.T, events int) *bucket {
	b := newBucket()
	r := record.New(b)
	for number := 1; number <= events; number++ {
		require.NoError(t, add(t.Context(), r, leasedTo(number)))
	}
	return b
}

func stateOf(t *testing.T, b *bucket) (state rulebook.State) {
	require.NoError(t, record.New(b).Read(t.Context(), func(s *rulebook.State) { state = *s }))
	return state
}

func eventsOf(t *testing.T, b *bucket) (events []rulebook.Event) {
	require.NoError(t, record.New(b).Forwards(t.Context(), 0, func(_ int, e rulebook.Event) bool {
		events = append(events, e)
		return true
	}))
	return events
}
