// Package freeze defines the freezes of a fleet. Its types are part of the run record's format: fields may be added, but a JSON
// name or a stored value must never change.
package freeze

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
)

// maxFreezes limits how many freezes can be in force at once.
const maxFreezes = 100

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

// Covers reports whether the freeze applies to a target's cluster.
func (f Freeze) Covers(target *deployed.Target) bool {
	if _, wasMatched := slices.BinarySearch(f.Clusters, target.Cluster); wasMatched || f.Select == "" {
		return true
	}
	selector, err := labels.Parse(f.Select)
	return err != nil || selector.Matches(labels.Set(target.Labels))
}

// List is some freezes.
type List []Freeze

// Active returns those that are in force at a time.
func (l List) Active(now time.Time) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Freeze) bool { return !f.Until.IsZero() && !now.Before(f.Until) })
}

// Without returns the list without the freezes that have a selector. An empty selector lifts all.
func (l List) Without(selector string) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Freeze) bool { return selector == "" || f.Select == selector })
}

// Has reports whether the same person has made the same freeze already. An end that is given as a duration moves a little each time.
func (l List) Has(other Freeze) bool {
	return slices.ContainsFunc(l, func(f Freeze) bool {
		endsAlike := f.Until.Sub(other.Until).Abs() < time.Minute
		return f.Select == other.Select && slices.Equal(f.Clusters, other.Clusters) && f.Reason == other.Reason && f.By == other.By && endsAlike
	})
}

// CheckAdd returns an error if the list is full.
func (l List) CheckAdd() error {
	if len(l) >= maxFreezes {
		return fmt.Errorf("%d freezes are in force, which is the limit; lift some with `fluxfleet unfreeze`", maxFreezes)
	}
	return nil
}

// CheckLift returns an error if a selector would lift nothing.
func (l List) CheckLift(selector string) error {
	switch {
	case len(l) == 0:
		return errors.New("no freeze is in force")
	case len(l.Without(selector)) == len(l):
		return fmt.Errorf("no freeze has the selector %q; give one that `fluxfleet status` shows, or none to lift them all", selector)
	default:
		return nil
	}
}
