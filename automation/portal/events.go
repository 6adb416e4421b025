package portal

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

const (
	// keepAlive is how often an idle stream gets a comment. That keeps proxies from closing it, and detects
	// a client that has gone away.
	keepAlive    = 15 * time.Second
	writeTimeout = 10 * time.Second
	// afterLatest makes a stream begin after the latest entry.
	afterLatest = -1
)

var eventParameters = []parameter{
	{"after", "query", "integer", "Begin after the entry with this ID; 0 sends the whole history. The default is the latest entry"},
	{"Last-Event-ID", "header", "integer", "The same as `after`. A browser sends it when it reconnects"},
}

// events streams the history as server-sent events. Each stream reads the run record for itself, so a slow
// client neither delays a run nor misses an entry.
func (c call) events() {
	after, err := c.requestedPosition()
	if err != nil {
		c.writeErrorJSON(err)
		return
	}
	select {
	case c.streams <- struct{}{}:
		defer func() { <-c.streams }()
	default:
		c.writeErrorJSON(&refusal{Message: fmt.Sprintf("%d event streams are already open; close some", maxStreams), status: http.StatusTooManyRequests})
		return
	}
	// This happens before the response begins, so that the client sees the effect of anything it does afterwards.
	if after == afterLatest {
		after, err = c.latestEntryID()
		if err != nil {
			c.writeErrorJSON(err)
			return
		}
	}

	entries, stop := c.follow(after)
	defer stop()
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	message := fmt.Sprintf("id: %d\n\n", after)
	for {
		if err := c.send(message); err != nil {
			return
		}
		select {
		case e, open := <-entries:
			if !open {
				return
			}
			data, _ := json.Marshal(e) // it was decoded from JSON, so it can be encoded
			message = fmt.Sprintf("id: %d\ndata: %s\n\n", e.ID, data)
		case <-time.After(keepAlive):
			message = ":\n\n"
		}
	}
}

// requestedPosition returns the ID of the entry after which the stream begins. The header overrides the query.
func (c call) requestedPosition() (int, error) {
	after, err := intParameter("after", c.r.URL.Query().Get("after"), afterLatest, 0, math.MaxInt32)
	if err != nil {
		return 0, err
	}
	return intParameter("Last-Event-ID", c.r.Header.Get("Last-Event-ID"), after, 0, math.MaxInt32)
}

func (c call) latestEntryID() (int, error) {
	latest, err := c.fleet.Driver().History(c.ctx, rollout.Page{Limit: 1})
	if err != nil || len(latest) == 0 {
		return 0, err
	}
	return latest[0].ID, nil
}

// follow sends the history's entries after an ID on a channel, which it closes if the record cannot be read
// or the request ends. The caller calls stop, which waits for the goroutine.
func (c call) follow(after int) (_ <-chan rollout.Entry, stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	entries := make(chan rollout.Entry)
	go func() {
		defer close(entries)
		_ = c.fleet.Driver().Follow(ctx, after, func(e rollout.Entry) error { // after an error the client reconnects
			entries <- e
			return nil
		})
	}()
	return entries, func() {
		cancel()
		for range entries { // discard what is left, until the goroutine closes the channel
		}
	}
}

func (c call) send(message string) error {
	connection := http.NewResponseController(c.w)
	_ = connection.SetWriteDeadline(time.Now().Add(writeTimeout)) // an embedding server's writer may not support it
	// Over HTTP/2, a deadline that is left in place would end an idle stream.
	defer func() { _ = connection.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprint(c.w, message); err != nil {
		return err
	}
	return connection.Flush()
}
