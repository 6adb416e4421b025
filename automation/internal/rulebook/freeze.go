package rulebook

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// TimeLayout is how messages show the end of a freeze, and the opening of a window.
const TimeLayout = "Mon 2006-01-02 15:04 MST"

// Freeze keeps rollouts from starting on some clusters.
type Freeze struct {
	// Select is a label selector, or empty for the whole fleet. Clusters are those that it matched when the freeze began,
	// sorted. They stay frozen whatever happens to their labels.
	Select   string    `json:"select,omitempty"`
	Clusters []string  `json:"clusters,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	By       string    `json:"by,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	// Until is zero for a freeze that does not expire.
	Until time.Time `json:"until,omitzero"`
}

// String describes the freeze for a message.
func (f Freeze) String() string {
	text := "frozen by " + f.By
	if !f.Until.IsZero() {
		text += " until " + f.Until.Format(TimeLayout)
	}
	return text + ": " + f.Reason
}

// Subject says what is frozen, for a message.
func (f Freeze) Subject() string {
	if f.Select == "" {
		return "all clusters"
	}
	return "clusters with " + f.Select
}

// Begun returns the freeze with who began it, why and when.
func (f Freeze) Begun(by, reason string, at time.Time) Freeze {
	f.By = by
	f.Reason = reason
	f.Since = at
	return f
}

// isRepeatedBy reports whether an event asks for the same freeze again. An end that is given as a duration moves a little each time.
func (f Freeze) isRepeatedBy(e Event) bool {
	endsAlike := f.Until.Sub(e.Freeze.Until).Abs() < time.Minute
	return f.Select == e.Freeze.Select && slices.Equal(f.Clusters, e.Freeze.Clusters) && f.Reason == e.Message && f.By == e.By && endsAlike
}

// Covers reports whether the freeze applies to a target's cluster.
func (f Freeze) Covers(target *Target) bool {
	if _, wasMatched := slices.BinarySearch(f.Clusters, target.Cluster); wasMatched || f.Select == "" {
		return true
	}
	selector, err := labels.Parse(f.Select)
	return err != nil || selector.Matches(labels.Set(target.Labels))
}

// ActiveFreezes returns the freezes that are in force at a time.
func (s *State) ActiveFreezes(now time.Time) []Freeze {
	return slices.DeleteFunc(slices.Clone(s.Freezes), func(f Freeze) bool { return !f.Until.IsZero() && !now.Before(f.Until) })
}

// applyFreeze adds a freeze, or lifts those with the event's selector. Without a selector it lifts all.
func (s *State) applyFreeze(e Event) {
	s.Freezes = s.ActiveFreezes(e.At)
	if e.Kind == FleetUnfrozen {
		s.Freezes = slices.DeleteFunc(s.Freezes, func(f Freeze) bool { return e.Freeze.Select == "" || f.Select == e.Freeze.Select })
		return
	}
	s.Freezes = append(s.Freezes, e.Freeze.Begun(e.By, e.Message, e.At))
}

// Closure is the freezes and the window that apply to one wave at one time.
type Closure struct {
	wave    *Wave
	freezes []Freeze
	// window is the hold of a closed window. It is nil if the wave is open.
	window *Action
}

// ClosureOf returns the closure of a wave, optionally without its windows.
func (s *State) ClosureOf(wave *Wave, ignoreWindows bool, now time.Time) Closure {
	closure := Closure{wave: wave, freezes: s.ActiveFreezes(now)}
	if ignoreWindows {
		return closure
	}
	opens, err := wave.Windows.Opens(now)
	cause := fmt.Sprintf("wave %s is outside its windows until %s", wave.Name, opens.Format(TimeLayout))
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
	for _, freeze := range c.freezes {
		if freeze.Covers(target) {
			cause := fmt.Sprintf("cluster %s is %s", target.Cluster, freeze)
			return &Action{Verb: Hold, Wave: c.wave, State: Frozen, Until: freeze.Until, Cause: cause}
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
