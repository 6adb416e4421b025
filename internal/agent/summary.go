package agent

import (
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// The states that belong to the environment as a whole, and not to a commit.
const (
	Starting state.Phase = "starting"
	Paused   state.Phase = "paused"
	Error    state.Phase = "error"
)

// allStates has every state, the worst first. A pause comes before drift and an unfinished deployment, because it
// explains them.
var allStates = []state.Phase{
	state.Unhealthy, state.Failed, Error, state.Invalid, Paused, state.Drifted,
	state.Deploying, state.Verifying, state.Scheduled, state.Waiting, state.Soaking, state.Healthy, Starting,
}

// summarise returns the states that apply to an environment, the worst first, and the message of the worst. Healthy and
// Starting apply only if no other state does.
func summarise(s *state.State) (states []state.Phase, message string) {
	messages := map[state.Phase]string{}
	for _, r := range releases(s) {
		messages[r.Phase] = r.Message
	}
	if s.Paused() {
		messages[Paused] = s.Pause.Reason
	}
	if s.Error != "" {
		messages[Error] = s.Error
	}
	if len(messages) > 1 {
		delete(messages, state.Healthy)
	}
	for _, known := range allStates {
		if _, applies := messages[known]; applies {
			states = append(states, known)
		}
	}
	if len(states) == 0 {
		return []state.Phase{Starting}, ""
	}
	return states, messages[states[0]]
}

// isBusy reports whether the agent has work in progress that needs no action from a user.
func isBusy(states []state.Phase) bool {
	if slices.Contains(states, Paused) || slices.Contains(states, Error) {
		return false
	}
	return slices.ContainsFunc(states, func(phase state.Phase) bool {
		return phase == Starting || phase == state.Scheduled || phase == state.Deploying || phase == state.Verifying
	})
}
