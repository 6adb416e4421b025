package agent

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

func TestTheWorstStateComesFirstAndHidesNoOther(t *testing.T) {
	release := func(phase state.Phase) *state.Release {
		if phase == "" {
			return nil
		}
		return &state.Release{Phase: phase, Message: string(phase)}
	}
	for _, c := range []struct {
		current, next         state.Phase
		paused, failing, busy bool
		want                  string
	}{
		{want: "[starting]", busy: true},
		{failing: true, want: "[error]"},
		{current: state.Healthy, want: "[healthy]"},
		{current: state.Healthy, next: state.Waiting, want: "[waiting]"},
		{current: state.Healthy, failing: true, want: "[error]"},
		{current: state.Unhealthy, next: state.Waiting, want: "[unhealthy waiting]"},
		{current: state.Unhealthy, next: state.Invalid, want: "[unhealthy invalid]"},
		{current: state.Unhealthy, next: state.Scheduled, want: "[unhealthy scheduled]", busy: true},
		{current: state.Unhealthy, paused: true, failing: true, want: "[unhealthy error paused]"},
		{current: state.Failed, next: state.Soaking, want: "[failed soaking]"},
		{current: state.Drifted, next: state.Waiting, want: "[drifted waiting]"},
		{current: state.Drifted, next: state.Scheduled, paused: true, want: "[paused drifted scheduled]"},
		{current: state.Healthy, next: state.Invalid, paused: true, want: "[invalid paused]"},
		{current: state.Verifying, next: state.Invalid, want: "[invalid verifying]", busy: true},
		{current: state.Deploying, next: state.Waiting, want: "[deploying waiting]", busy: true},
		{current: state.Deploying, failing: true, want: "[error deploying]"},
	} {
		s := &state.State{Current: release(c.current), Next: release(c.next)}
		if c.paused {
			s.Pause = &state.Pause{Reason: string(Paused)}
		}
		if c.failing {
			s.Error = string(Error)
		}
		states, message := summarise(s)
		assert.Equal(t, c.want, fmt.Sprint(states))
		assert.Equal(t, c.busy, isBusy(states), c.want)
		if states[0] != Starting {
			assert.EqualValues(t, states[0], message)
		}
	}
}
