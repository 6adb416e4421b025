package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// errMisfit means that an event refers to something that the events before it did not bring about.
var errMisfit = errors.New("does not fit the events before it")

type storedEvent struct {
	Format int `json:"format"`
	// WriteID is random. It tells a writer its own event from an identical one by another writer.
	WriteID string `json:"writeId,omitempty"`
	rulebook.Event
}

func eventKey(number int) string { return fmt.Sprintf("events/%012d.json", number) }

// event reads one event. If the store lacks it, the error is fs.ErrNotExist.
func (r *Record) event(ctx context.Context, number int) (rulebook.Event, error) {
	var stored storedEvent
	if err := r.get(ctx, eventKey(number), &stored); err != nil {
		return rulebook.Event{}, err
	}
	if stored.Kind == "" {
		return rulebook.Event{}, r.damaged(eventKey(number))
	}
	return stored.Event, nil
}

// advance applies the stored event that follows the last one.
func (r *Record) advance(event rulebook.Event) error {
	if err := apply(&r.state, event); err != nil {
		r.loaded = false
		return fmt.Errorf("the record's %s in %s %w, and was left as it is; %s", eventKey(r.last+1), r.store, err, wayOut)
	}
	r.last++
	return nil
}

// apply is State.Apply for an event that may name a run, a wave or a cluster that the state lacks,
// which makes Apply panic. After an error the state is half changed, and must be dropped.
func apply(state *rulebook.State, event rulebook.Event) (err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("(%s) %w", event.Kind, errMisfit)
		}
	}()
	state.Apply(event)
	return nil
}
