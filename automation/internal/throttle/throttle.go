// Package throttle bounds the requests to each API server, and backs off when a server answers 429 Too Many Requests.
//
// client-go's own limiter counts requests per second for each client, and retries a 429 only if it has a Retry-After.
package throttle

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// MaxInFlight is how many requests one API server gets at a time.
	MaxInFlight = 16
	// attemptTimeout limits one attempt at a request, with its response. The waits before it do not count.
	attemptTimeout = 15 * time.Second

	// After a 429, a request waits for firstWait, and then twice as long each time, or for the server's Retry-After
	// if that is longer. The waits of one request add up to at most patience.
	firstWait = 250 * time.Millisecond
	patience  = 30 * time.Second
	// jitter is the share of a wait that may be added at random, so that requests do not return all at once.
	jitter = 0.25
)

// Servers holds the limit of each API server. Its zero value is ready for use, and is safe for concurrent use.
type Servers struct {
	limits sync.Map
}

// Wrapper returns the function for rest.Config.Wrap that puts a client under the limit of the server with a key. The client
// gets a 429 only when retrying has not helped. It must have no timeout of its own.
func (s *Servers) Wrapper(key string) func(http.RoundTripper) http.RoundTripper {
	shared, _ := s.limits.LoadOrStore(key, newLimit())
	return func(next http.RoundTripper) http.RoundTripper { return &transport{next: next, limit: shared.(*limit)} }
}

type transport struct {
	next  http.RoundTripper
	limit *limit
}

// WrappedRoundTripper lets client-go reach the connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// RoundTrip repeats a request of any method, since a server has not acted on one that it answers with 429.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	var waited time.Duration
	for backoff := firstWait; ; backoff *= 2 {
		response, err := t.attempt(request)
		if err != nil || response.StatusCode != http.StatusTooManyRequests {
			return response, err
		}
		delay := wait.Jitter(max(backoff, retryAfter(response)), jitter)
		waited += delay
		deadline, hasDeadline := ctx.Deadline()
		canResend := request.Body == nil || request.GetBody != nil
		if waited > patience || hasDeadline && time.Until(deadline) < delay || !canResend {
			response.Header.Del("Retry-After") // client-go would start again, ten times
			return response, nil
		}
		_ = response.Body.Close()

		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if request.Body != nil {
			request = request.Clone(ctx)
			request.Body, err = request.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

// attempt sends a request once. It counts as in flight until the response's body is closed, or its context ends.
func (t *transport) attempt(request *http.Request) (*http.Response, error) {
	if err := t.limit.acquire(request.Context()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(request.Context(), attemptTimeout)
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	isRefused := err == nil && response.StatusCode == http.StatusTooManyRequests
	finish := sync.OnceFunc(func() {
		cancel()
		t.limit.release(isRefused)
	})
	if err != nil {
		finish()
		return nil, err
	}
	context.AfterFunc(ctx, finish) // client-go does not close the body of a watch that it cannot decode
	response.Body = finishingBody{response.Body, finish}
	return response, nil
}

type finishingBody struct {
	io.ReadCloser
	finish func()
}

func (b finishingBody) Close() error {
	defer b.finish()
	return b.ReadCloser.Close()
}

// retryAfter returns how long a response asks the client to wait, or zero. An API server gives seconds, and a proxy
// in front of it may give a date.
func retryAfter(response *http.Response) time.Duration {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), 2*patience) // a distant date would overflow
	}
	return 0
}
