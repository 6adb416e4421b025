// Package memo shares the result of slow work between the goroutines that need it.
package memo

import "sync"

// Cache remembers a result for each key, including an error. Its zero value is ready for use, and is safe for
// concurrent use.
type Cache[V any] struct {
	// Limit bounds the number of results, if it is set. The cache starts afresh when it is reached.
	Limit int

	mu      sync.Mutex
	results map[string]func() (V, error)
}

// Get returns the key's result. The first call for a key computes it, and other calls wait for that.
func (c *Cache[V]) Get(key string, compute func() (V, error)) (V, error) {
	c.mu.Lock()
	isFull := c.Limit > 0 && len(c.results) >= c.Limit && c.results[key] == nil
	if c.results == nil || isFull {
		c.results = map[string]func() (V, error){}
	}
	if c.results[key] == nil {
		c.results[key] = sync.OnceValues(compute)
	}
	result := c.results[key]
	c.mu.Unlock()
	return result()
}
