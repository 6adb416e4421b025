package state_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

func TestOnlyTimeSeenHealthyCounts(t *testing.T) {
	var s state.State
	now := time.Now()
	look := func(commit, content string, after time.Duration) (minutes []float64) {
		now = now.Add(after)
		s.ObserveHealthy(commit, content, now, 3*time.Minute)
		for _, run := range s.Runs {
			minutes = append(minutes, run.HealthyFor().Minutes())
		}
		return minutes
	}
	look("a", "x", 0)
	assert.Equal(t, []float64{2}, look("a", "x", 2*time.Minute))
	assert.Equal(t, []float64{2}, look("a", "x", time.Hour), "the agent was down")
	assert.Equal(t, []float64{3, 0}, look("b", "x", time.Minute), "a commit to another folder does not interrupt the soak")
	assert.Equal(t, []float64{3, 0, 0}, look("c", "y", time.Minute))
	assert.Equal(t, []float64{3, 0, 1}, look("c", "y", time.Minute))

	s.ObserveUnhealthy("y")
	assert.False(t, s.Runs[2].Soaked(0))
	assert.True(t, s.Runs[0].Soaked(3*time.Minute))
	assert.Equal(t, []float64{3, 0, 0}, look("c", "y", time.Minute))
}

func TestNoUpdateIsLostInAFolder(t *testing.T) {
	dir := t.TempDir()
	open := func() *state.Document[state.State] {
		document, err := state.OpenState(dir, nil)
		require.NoError(t, err)
		return document
	}
	var writers sync.WaitGroup
	for range 10 {
		document := open()
		writers.Go(func() {
			_, err := document.Update(t.Context(), func(s *state.State) error {
				time.Sleep(time.Millisecond)
				s.SyncsRequested++
				return nil
			})
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	stored, err := open().Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 10, stored.SyncsRequested)
}
