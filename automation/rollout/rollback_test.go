package rollout_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// withGate gives a world a gate that passes until it is told to refuse.
func withGate(w *fleettest.World) (refuses *atomic.Bool) {
	refuses = new(atomic.Bool)
	w.Options.Gates = []rollout.Gate{fleettest.GateFunc(func(context.Context, rollout.Wave) error {
		if refuses.Load() {
			return errors.New("no")
		}
		return nil
	})}
	return refuses
}

func rollBack(t *testing.T, w *fleettest.World, want error) *rollout.Status {
	t.Helper()
	status, err := w.Open().Rollback(t.Context())
	require.ErrorIs(t, err, want)
	return status
}

func TestARollbackPassesOverWhatAGateRefused(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1})
	refuses, good := withGate(w), w.Push()
	w.Rollout(request{}, nil)
	refuses.Store(true)
	for range 2 {
		w.Push()
		w.Rollout(request{}, rollout.ErrFailed)
	}
	assert.Equal(t, good, rollBack(t, w, nil).Clusters[0].Revisions["app"])
}

func TestARetryIsTheSameChange(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 2}, "", "concurrency: 1")
	w.Rollout(request{}, nil)
	w.Break("b2", true)
	w.Push()
	w.Rollout(request{}, rollout.ErrFailed)
	w.Rollout(request{}, rollout.ErrFailed)
	w.Break("b2", false)
	assert.Equal(t, "b1:healthy b2:healthy a1:healthy", fleettest.States(rollBack(t, w, nil)))
}

func TestAFailureThatChangedNothingUndoesNothing(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1})
	w.Edit("waves:", "onFailure: rollback\nwaves:")
	for range 2 {
		w.Push()
		w.Rollout(request{}, nil)
	}
	w.Written()
	w.Break("a1", true)
	assert.False(t, w.Rollout(request{}, rollout.ErrFailed).Run.Rollback)
	assert.Equal(t, []string{"a1"}, w.Written(), "its step refreshes the stack in case of a manual change, and no rollback follows")
}

func TestARollbackThatIsOwedComesFirst(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Edit("waves:", "onFailure: rollback\nwaves:")
	good := w.Push()
	w.Rollout(request{}, nil)
	w.PushBad()
	w.Options.OnEvent = func(e rollout.Event) {
		if e.Message == "run 2: failed" {
			panic("a stand-in for a kill")
		}
	}
	require.Panics(t, func() { w.Rollout(request{}, nil) })
	w.Options.OnEvent = nil
	status := w.Rollout(request{}, rollout.ErrFailed)
	assert.True(t, status.Run.Rollback)
	assert.Equal(t, good, status.Clusters[0].Revisions["app"])
}

func TestARunThatIsRolledBackInItsSoakHasFailed(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Rollout(request{}, nil)
	w.Edit("wave=a,", "wave=a, soak: 1h")
	w.Push()
	soaks := make(chan struct{}, 10)
	w.Options.OnEvent = func(e rollout.Event) {
		if strings.Contains(e.Message, "soaks") {
			soaks <- struct{}{}
		}
	}
	wait := w.Background(t.Context())
	<-soaks
	time.Sleep(100 * time.Millisecond) // so that it sleeps through the rollback
	rollBack(t, w, nil)
	_, err := wait()
	assert.ErrorIs(t, err, rollout.ErrFailed)
}

func TestASuspendedClusterFailsARollback(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Rollout(request{}, nil)
	bad := w.PushBad()
	w.Rollout(request{}, rollout.ErrFailed)
	require.NoError(t, w.Open().Suspend(t.Context(), "a1"))
	assert.Contains(t, rollBack(t, w, rollout.ErrFailed).Run.Message, "a1 is suspended")
	status, err := w.Open().Progress(t.Context())
	require.NoError(t, err)
	assert.Equal(t, bad, status.Clusters[0].Revisions["app"])
	require.NoError(t, w.Open().Unsuspend(t.Context(), "a1"))
	rollBack(t, w, nil)
}

func TestASuspendedCanaryVouchesForNothing(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1})
	w.Rollout(request{}, nil)
	require.NoError(t, w.Open().Suspend(t.Context(), "a1"))
	w.Push()
	w.Written()
	assert.Contains(t, w.Rollout(request{}, rollout.ErrFailed).Run.Message, "no cluster of wave a has verified")
	assert.Empty(t, w.Written())
	require.NoError(t, w.Open().Skip(t.Context(), "a1"))
	w.Rollout(request{}, nil)
	assert.Equal(t, []string{"b1"}, w.Written())
}

func TestSelectingAndPromotingAfterTrouble(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{2, 1})
	refuses := withGate(w)
	w.Rollout(request{}, nil)
	refuses.Store(true)
	w.Push()
	w.Rollout(request{}, rollout.ErrFailed)
	refuses.Store(false)
	mended := w.Push()
	assert.Equal(t, mended, w.Rollout(request{Select: "wave=a"}, nil).Clusters[0].Revisions["app"])

	w.Break("b1", true)
	w.Rollout(request{From: "a"}, rollout.ErrFailed)
	w.Break("b1", false)
	rollBack(t, w, nil)
	w.Rollout(request{IfChanged: true}, rollout.ErrUnchanged)

	_, err := w.Open().Rollout(t.Context(), request{From: "a", Revisions: map[string]string{"app": w.Push()}})
	assert.ErrorContains(t, err, "wave a has not verified")
	w.Edit("colour: red", "colour: blue")
	_, err = w.Open().Rollout(t.Context(), request{From: "a"})
	assert.ErrorContains(t, err, "have changed since wave a passed")
}
