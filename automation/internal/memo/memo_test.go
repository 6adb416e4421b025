package memo

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABoundedCacheStartsAfreshWhenItIsFull(t *testing.T) {
	cache := Cache[int]{MaxSize: 30, SizeOf: func(int) int { return 10 }}
	computed := 0
	for n := range 100 {
		for range 2 {
			got, _ := cache.Get(strconv.Itoa(n), func() (int, error) {
				computed++
				return n, nil
			})
			assert.Equal(t, n, got)
		}
		assert.LessOrEqual(t, len(cache.results), 4)
	}
	assert.Equal(t, 100, computed)
}
