// Package pinning gives each cluster's release its pins: those of nested sources and charts, and of the values that
// follow one. It chooses between the latest revision and one from the run record, so that no pin skips a wave.
package pinning

import (
	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Rules say how a run chooses its pins. The zero value takes the latest revision of each.
type Rules struct {
	// Run is the run's number.
	Run int
	// KeepsAll keeps every pin.
	KeepsAll bool
	// Held are the syncs that keep theirs.
	Held []string
	// From, Hotfix and AllowRevert are as in rollout.Request.
	From        string
	Hotfix      bool
	AllowRevert bool
	// RolledBack is as in rulebook.State.
	RolledBack []string
	// Waves are the fleet's, in order.
	Waves []Wave
}

// Wave is what the rules need to know of one wave.
type Wave struct {
	Name     string
	Clusters []string
	// Passed holds the pins with which it last passed, by track.
	Passed map[string]desired.Pin
	// IsCatchingUp says that the run has only some of its clusters, and that those are all new or behind the others.
	IsCatchingUp bool
	// Advances holds the tracks on which the run will have it verify the latest revision.
	Advances map[string]bool
}

// NewWave describes a wave from the record, and what is known of its clusters within the run's scope. isSelected
// reports whether the run has a cluster.
func NewWave(members fleet.Members, s *rulebook.State, known map[string]rulebook.Cluster, isSelected func(string) bool) Wave {
	wave := Wave{Name: members.Name, Clusters: members.Clusters, Passed: map[string]desired.Pin{}, Advances: map[string]bool{}}
	passedPins, passedRevisions := s.PassedPins[wave.Name], s.Passed[wave.Name]
	selected, lagging := 0, 0
	for _, name := range members.Clusters {
		promoted := known[name].Promoted.ReleaseOrZero()
		lags := promoted.Description == ""
		// The record also has the tracks that the wave has left since. Nothing may be promoted from those.
		for _, own := range promoted.Pins {
			if passed, exists := passedPins[own.Track()]; exists {
				wave.Passed[own.Track()] = passed
				lags = lags || passed.Hash != own.Hash
			}
			wave.Advances[own.Track()] = wave.Advances[own.Track()] || isSelected(name)
		}
		for sync, own := range promoted.Revisions {
			lags = lags || passedRevisions[rulebook.RevisionKey(sync, own.Source)].Hash != own.Hash
		}
		if isSelected(name) {
			selected++
			if lags {
				lagging++
			}
		}
	}
	wave.IsCatchingUp = selected < len(members.Clusters) && lagging == selected
	if wave.IsCatchingUp {
		clear(wave.Advances)
	}
	return wave
}
