package record

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Append adds the event that decide makes of the latest state, unless that is nil. If another
// writer comes first, decide is asked again. One call adds at most one event, and returns nil if the
// store took it, even if the store's reply was lost. Only when the store stays out of reach can an
// event arrive although Append failed.
func (r *Record) Append(ctx context.Context, decide func(*rulebook.State) (*rulebook.Event, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Under a lease events come in quick succession, and the periodic check for a gap has to do.
	if r.state.Lease == nil {
		r.gapCheckedAt = time.Time{}
	}
	for {
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		event, err := decide(&r.state)
		if event == nil || err != nil {
			return err
		}
		err = r.write(ctx, *event)
		if !errors.Is(err, errTaken) {
			return err
		}
	}
}

// write stores an event under the next number, or fails with errTaken if another writer has done so.
func (r *Record) write(ctx context.Context, event rulebook.Event) error {
	data, err := json.Marshal(storedEvent{format, rand.Text(), event})
	if err != nil {
		return err
	}
	rehearsed, err := r.rehearse(data)
	if err != nil {
		return fmt.Errorf("the record in %s was not written: the new event %w; see `fluxfleet status`, and run the command again", r.store, err)
	}
	if err := r.create(ctx, eventKey(r.last+1), data); err != nil {
		return err
	}
	if err := r.advance(event); err != nil {
		return err
	}
	r.rehearsal = rehearsed
	r.snapshotIfDue(ctx, event)
	return nil
}

// rehearse applies an encoded event to a copy of the state, and returns that copy. An event cannot be
// taken back, so one that does not fit would stop every later reader. The copy is reused for the next
// event, since making one costs as much as the fleet is large.
func (r *Record) rehearse(data []byte) (*rulebook.State, error) {
	state := r.rehearsal
	r.rehearsal = nil
	if state == nil {
		encoded, err := json.Marshal(r.state)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(encoded, &state); err != nil {
			return nil, err
		}
	}
	var stored storedEvent
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	return state, apply(state, stored.Event)
}
