package throttle

import (
	"context"
	"sync"
)

// limit is the number of requests that may be in flight to one server. Each 429 lowers it by one, down to one. It
// rises by one again after as many other answers as it then allows.
type limit struct {
	// inUse holds a token for each request in flight, and for each place that is withheld.
	inUse chan struct{}

	mu       sync.Mutex
	withheld int
	// accepted counts the answers since the limit last changed.
	accepted int
}

func newLimit() *limit { return &limit{inUse: make(chan struct{}, MaxInFlight)} }

func (l *limit) acquire(ctx context.Context) error {
	select {
	case l.inUse <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *limit) release(wasRefused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wasRefused {
		l.accepted = 0
	} else {
		l.accepted++
	}
	switch allowed := MaxInFlight - l.withheld; {
	case wasRefused && allowed > 1:
		l.withheld++
		return
	case l.withheld > 0 && l.accepted >= allowed:
		l.withheld--
		l.accepted = 0
		<-l.inUse
	}
	<-l.inUse
}
