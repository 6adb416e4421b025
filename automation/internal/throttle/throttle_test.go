package throttle_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
)

// These tests run on synctest's clock, so their server is a stand-in without a socket. The package kube has those
// with real clients and a server on loopback.

// server takes a second for each request that it accepts.
type server struct {
	// capacity is how many requests it accepts at a time, and retryAfter the header with which it refuses the others.
	capacity   int
	retryAfter string

	mu                      sync.Mutex
	inFlight, peak, refused int
	arrivals                []time.Time
	bodies                  []string
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	response := httptest.NewRecorder()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals = append(s.arrivals, time.Now())
	s.bodies = append(s.bodies, string(body))
	if s.inFlight >= s.capacity {
		s.refused++
		response.Header().Set("Retry-After", s.retryAfter)
		response.WriteHeader(http.StatusTooManyRequests)
		return response.Result(), nil
	}
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	s.mu.Unlock()
	time.Sleep(time.Second)
	s.mu.Lock()
	s.inFlight--
	return response.Result(), nil
}

// send makes a request with a new client, and returns the status and the Retry-After of its response.
func send(ctx context.Context, t *testing.T, servers *throttle.Servers, url string, to http.RoundTripper) (int, string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, url, strings.NewReader("manifest"))
	require.NoError(t, err)
	response, err := servers.Wrapper(url)(to).RoundTrip(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode, response.Header.Get("Retry-After")
}

func sendMany(t *testing.T, servers *throttle.Servers, to *server, urls ...string) {
	var group sync.WaitGroup
	for _, url := range urls {
		for range 400 {
			group.Go(func() {
				status, _ := send(t.Context(), t, servers, url, to)
				assert.Equal(t, http.StatusOK, status)
			})
		}
	}
	group.Wait()
}

func TestEachServerHasOneLimitForAllClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, two := &server{capacity: 1000}, &server{capacity: 1000}
		sendMany(t, new(throttle.Servers), one, "https://one") // the last waits for longer than an attempt may take
		assert.Equal(t, throttle.MaxInFlight, one.peak)
		sendMany(t, new(throttle.Servers), two, "https://one", "https://two")
		assert.Equal(t, 2*throttle.MaxInFlight, two.peak)
	})
}

func TestTheLimitFallsToWhatAServerAcceptsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers, busy := new(throttle.Servers), &server{capacity: 4}
		sendMany(t, servers, busy, "https://one")
		assert.Less(t, busy.refused, 150)

		idle := &server{capacity: 1000}
		sendMany(t, servers, idle, "https://one")
		assert.Equal(t, throttle.MaxInFlight, idle.peak)
	})
}

func TestA429IsRetriedWithGrowingWaits(t *testing.T) {
	const ms = time.Millisecond
	for header, least := range map[string][]time.Duration{
		"":                              {250 * ms, 500 * ms, 1000 * ms, 2000 * ms, 4000 * ms, 8000 * ms},
		"soon":                          {250 * ms, 500 * ms, 1000 * ms, 2000 * ms, 4000 * ms, 8000 * ms},
		"11":                            {11000 * ms, 11000 * ms},
		"3600":                          {},
		"Fri, 31 Dec 9999 23:59:59 GMT": {},
	} {
		synctest.Test(t, func(t *testing.T) {
			full := &server{retryAfter: header}
			status, retryAfter := send(t.Context(), t, new(throttle.Servers), "https://one", full)
			assert.Equal(t, http.StatusTooManyRequests, status)
			assert.Empty(t, retryAfter)
			require.Len(t, full.arrivals, len(least)+1, header)
			for i, wait := range least {
				assert.GreaterOrEqual(t, full.arrivals[i+1].Sub(full.arrivals[i]), wait, header)
				assert.Equal(t, "manifest", full.bodies[i+1])
			}
		})
	}
}

func TestACallerWithADeadlineGetsThe429(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		status, _ := send(ctx, t, new(throttle.Servers), "https://one", &server{retryAfter: "3"})
		assert.Equal(t, http.StatusTooManyRequests, status)
		assert.NoError(t, ctx.Err())
	})
}

type silentServer struct{}

func (silentServer) RoundTrip(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func TestARequestThatIsNotAnsweredEndsAndFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := new(throttle.Servers).Wrapper("https://one")(silentServer{})
		for range throttle.MaxInFlight + 1 {
			began := time.Now()
			_, err := client.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://one", nil)) //nolint:bodyclose // there is none
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, 15*time.Second, time.Since(began))
		}
	})
}

func TestAResponseThatIsNeverClosedGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := new(throttle.Servers).Wrapper("one")(&server{capacity: 1})
		for range throttle.MaxInFlight + 1 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			_, err := transport.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "/", http.NoBody)) //nolint:bodyclose // as client-go
			cancel()
			require.NoError(t, err)
		}
	})
}
