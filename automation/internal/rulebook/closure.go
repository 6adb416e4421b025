package rulebook

import (
	"fmt"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/freeze"
)

// applyFreeze adds a freeze, or lifts those with the event's selector. Without a selector it lifts all.
func (s *State) applyFreeze(e Event) {
	active := s.Freezes.Active(e.At)
	if e.Kind == FleetUnfrozen {
		s.Freezes = active.Without(e.Freeze.Select)
		return
	}
	s.Freezes = append(active, e.Freeze.Begun(e.By, e.Message, e.At))
}

// Closure is the freezes and the window that apply to one wave at one time.
type Closure struct {
	wave    *Wave
	freezes freeze.List
	// window is the hold of a closed window. It is nil if the wave is open.
	window *Action
}

// ClosureOf returns the closure of a wave, optionally without its windows.
func (s *State) ClosureOf(wave *Wave, ignoreWindows bool, now time.Time) Closure {
	closure := Closure{wave: wave, freezes: s.Freezes.Active(now)}
	if ignoreWindows {
		return closure
	}
	opens, err := wave.Windows.Opens(now)
	cause := fmt.Sprintf("wave %s is outside its windows until %s", wave.Name, opens.Format(freeze.TimeLayout))
	switch {
	case err != nil:
		cause = fmt.Sprintf("the windows of wave %s cannot be read: %v", wave.Name, err)
	case opens.IsZero():
		cause = fmt.Sprintf("no window of wave %s will open again", wave.Name)
	case !opens.After(now):
		return closure
	}
	closure.window = &Action{Verb: Hold, Wave: wave, State: AwaitingWindow, Until: opens, Cause: cause}
	return closure
}

// Window returns the hold of the wave's windows, or nil if one is open.
func (c Closure) Window() *Action { return c.window }

// Hold returns the action that keeps a rollout from starting on a cluster of the wave, or nil if it may.
func (c Closure) Hold(target *Target) *Action {
	for _, f := range c.freezes {
		if f.Covers(target) {
			cause := fmt.Sprintf("cluster %s is %s", target.Cluster, f)
			return &Action{Verb: Hold, Wave: c.wave, State: Frozen, Until: f.Until, Cause: cause}
		}
	}
	return c.window
}

// MayWrite reports whether the freezes and windows let a step in flight write to its cluster. They stop neither a
// rollback, nor a step that has begun to write.
func (s *State) MayWrite(r *Run, cluster string, now time.Time) bool {
	if r.Plan.Rollback || r.Steps[cluster].Changed {
		return true
	}
	return s.ClosureOf(r.CurrentWave(), r.IgnoresWindows, now).Hold(r.Planned(cluster)) == nil
}
