// Package record keeps a fleet's events in a store. Events are numbered and never change, so
// creating the next one is also how two writers find out about each other. Snapshots bound the
// reading.
package record

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/store"
)

const (
	// storeTimeout bounds each read, write and listing.
	storeTimeout = 30 * time.Second
	// moment is how old the state that Glance shows may be.
	moment = time.Second / 2
)

// Record is one fleet's record. It is safe for concurrent use.
type Record struct {
	store store.Store

	mu     sync.Mutex
	loaded bool
	// state is the sum of the events up to the number last.
	state rulebook.State
	last  int
	// rehearsal is a copy of state on which an event is tried before it is written, or nil.
	rehearsal *rulebook.State
	// snapshotAt is the number of the latest usable snapshot, and newestSnapshot that of the latest
	// one in the store, which is higher if that one is damaged.
	snapshotAt, newestSnapshot int
	readAt, gapCheckedAt       time.Time
}

// New returns the record in a store. Nothing is read or written yet.
func New(s store.Store) *Record { return &Record{store: store.WithDeadline(s, storeTimeout)} }

// Read catches up with the store, and calls read with the state, which it must not keep or change.
func (r *Record) Read(ctx context.Context, read func(*rulebook.State)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	read(&r.state)
	return nil
}

// Glance is Read, but content with what was read a moment ago. Any number of pollers then cost as one.
func (r *Record) Glance(ctx context.Context, read func(*rulebook.State)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) > moment {
		if err := r.catchUp(ctx); err != nil {
			return err
		}
	}
	read(&r.state)
	return nil
}

// Last returns the number of the latest event.
func (r *Record) Last(ctx context.Context) (number int, err error) {
	err = r.Read(ctx, func(*rulebook.State) { number = r.last })
	return number, err
}

// Backwards calls visit with each event below a number, or with all for zero, the latest first, until
// that returns false.
func (r *Record) Backwards(ctx context.Context, before int, visit func(int, rulebook.Event) bool) error {
	last, err := r.Last(ctx)
	if err != nil {
		return err
	}
	if before > 0 {
		last = min(last, before-1)
	}
	return r.walk(ctx, last, -1, last, visit)
}

// Forwards calls visit with each event above a number, as far as a glance shows, until that returns false.
func (r *Record) Forwards(ctx context.Context, after int, visit func(int, rulebook.Event) bool) error {
	var last int
	if err := r.Glance(ctx, func(*rulebook.State) { last = r.last }); err != nil {
		return err
	}
	return r.walk(ctx, after+1, 1, last, visit)
}

func (r *Record) walk(ctx context.Context, from, step, last int, visit func(int, rulebook.Event) bool) error {
	for number := from; number > 0 && number <= last; number += step {
		event, err := r.event(ctx, number)
		if errors.Is(err, fs.ErrNotExist) {
			return r.gapInHistory(number)
		}
		if err != nil || !visit(number, event) {
			return err
		}
	}
	return nil
}

// catchUp brings the state up to the latest event. It fails if the events have a gap.
func (r *Record) catchUp(ctx context.Context) error {
	r.readAt = time.Time{}
	var err error
	if r.loaded {
		err = r.replay(ctx)
	} else {
		err = r.load(ctx)
	}
	if err != nil {
		return err
	}
	if time.Since(r.gapCheckedAt) > gapCheckInterval {
		if err := r.checkForGap(ctx); err != nil {
			return err
		}
	}
	r.readAt = time.Now()
	return nil
}

// replay applies the events after the last one, up to the first number that the store lacks.
func (r *Record) replay(ctx context.Context) error {
	for {
		event, err := r.event(ctx, r.last+1)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		r.rehearsal = nil
		if err := r.advance(event); err != nil {
			return err
		}
	}
}
