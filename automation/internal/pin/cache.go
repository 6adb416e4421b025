package pin

// cache remembers the result of a lookup for each key, including an error. Its zero value is ready for
// use. It is not safe for concurrent use.
type cache[K comparable, V any] struct {
	results map[K]result[V]
}

type result[V any] struct {
	value V
	err   error
}

// get returns the key's result, and calls lookUp if there is none yet.
func (c *cache[K, V]) get(key K, lookUp func() (V, error)) (V, error) {
	if cached, exists := c.results[key]; exists {
		return cached.value, cached.err
	}
	value, err := lookUp()
	if c.results == nil {
		c.results = map[K]result[V]{}
	}
	c.results[key] = result[V]{value, err}
	return value, err
}
