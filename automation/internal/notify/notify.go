// Package notify delivers a driver's progress events to its caller, and to the fleet's webhook.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// webhookTimeout limits each delivery, and how long Close waits for the last one.
const webhookTimeout = 5 * time.Second

// Event is one piece of progress. It has the fields of rollout.Event.
type Event struct {
	At      time.Time             `json:"at"`
	Wave    string                `json:"wave,omitempty"`
	Cluster string                `json:"cluster,omitempty"`
	State   rulebook.ClusterState `json:"state,omitempty"`
	Message string                `json:"message"`
	Warning bool                  `json:"-"`
}

// ResultEvent returns the event for the end of a cluster's step.
func ResultEvent(wave, cluster string, result rulebook.Result) Event {
	return Event{Wave: wave, Cluster: cluster, State: result.State, Message: cmp.Or(result.Message, string(result.State))}
}

// Queue delivers events in order. It is safe for concurrent use.
type Queue struct {
	onEvent func(Event)

	mu sync.Mutex
	// lastDelivery is closed when the latest webhook delivery has ended.
	lastDelivery chan struct{}
	// deliveries is the context of every delivery.
	deliveries       context.Context
	cancelDeliveries context.CancelFunc
}

// NewQueue returns a queue that calls onEvent, which may be nil, one call at a time. Webhook deliveries
// outlive the context, and end at Close.
func NewQueue(ctx context.Context, onEvent func(Event)) *Queue {
	q := &Queue{onEvent: onEvent}
	q.deliveries, q.cancelDeliveries = context.WithCancel(context.WithoutCancel(ctx))
	return q
}

// Close waits a few seconds for pending webhook deliveries, and then cancels them.
func (q *Queue) Close() {
	q.mu.Lock()
	last := q.lastDelivery
	q.mu.Unlock()

	deadline := time.AfterFunc(webhookTimeout, q.cancelDeliveries)
	defer deadline.Stop()
	if last != nil {
		<-last
	}
	q.cancelDeliveries()
}

// Notifier sends the events of one fleet.
type Notifier struct {
	Queue *Queue
	Fleet *fleet.Fleet
	Env   environ.Vars
}

// Progress sends an event to the caller only.
func (n Notifier) Progress(e Event) {
	q := n.Queue
	if q.onEvent == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	e.At = time.Now()
	q.onEvent(e)
}

// Announce sends a change of state to the caller and to the webhook. It does not wait for the webhook.
func (n Notifier) Announce(e Event) {
	n.Progress(e)
	if n.Fleet.Webhook == nil {
		return
	}
	e.At = time.Now()

	q, done := n.Queue, make(chan struct{})
	q.mu.Lock()
	defer q.mu.Unlock()
	previous := q.lastDelivery
	q.lastDelivery = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		n.deliver(e)
	}()
}

// payload is the body of a webhook delivery.
type payload struct {
	Fleet string `json:"fleet"`
	Event
	// Text is the field that chat services display.
	Text string `json:"text"`
}

func (n Notifier) deliver(e Event) {
	text := strings.Join([]string{n.Fleet.Name, e.Cluster, e.Message}, " ")
	body, _ := json.Marshal(payload{Fleet: n.Fleet.Name, Event: e, Text: text}) // text always encodes
	address := cmp.Or(n.Fleet.Webhook.URL, n.Env.Get(n.Fleet.Webhook.Env))

	ctx, cancel := context.WithTimeout(n.Queue.deliveries, webhookTimeout)
	defer cancel()
	err := Request(ctx, http.MethodPost, address, string(body))
	if err != nil && n.Queue.deliveries.Err() == nil {
		n.Progress(Event{Message: "webhook delivery failed: " + err.Error()})
	}
}

// Request sends an HTTP request, and fails unless the status is 2xx. Its error omits the URL, which may be
// a secret.
func Request(ctx context.Context, method, address, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if withURL, failed := errors.AsType[*url.Error](err); failed {
		return withURL.Err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return errors.New("it responded with " + response.Status)
	}
	return nil
}
