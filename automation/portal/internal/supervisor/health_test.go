package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func TestALargeFleetIsCheckedInTurnAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := monitor{checks: map[string]overview.Check{}, attempts: map[string]attempt{}}
		clusters := make([]rollout.ClusterStatus, 1000)
		for n := range clusters {
			clusters[n] = rollout.ClusterStatus{Name: fmt.Sprint("c", n), State: rollout.Healthy}
		}
		limiter := newLimiter()
		turns := map[string]int{}
		for start := time.Now(); time.Since(start) < 400*time.Second; time.Sleep(pollInterval) {
			taken := m.takeDue(clusters, defaultHealthInterval, limiter)
			assert.LessOrEqual(t, len(taken), 10)
			for _, name := range taken {
				turns[name]++
				m.finish(name, overview.Check{At: time.Now()}, true)
			}
		}
		assert.Equal(t, slices.Repeat([]int{2}, 1000), slices.Collect(maps.Values(turns)))

		// Clusters that never respond use up the checks in flight, and no more.
		inFlight := 0
		for range 10 {
			inFlight += len(m.takeDue(clusters, defaultHealthInterval, limiter))
			time.Sleep(pollInterval)
		}
		assert.Equal(t, maxChecksInFlight, inFlight)
	})
}
