package rulebook

import (
	"cmp"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// The functions here apply a run's progress to its clusters: a write, the result of a step, and the passing of a wave.

// beginWrite records that one of a cluster's stacks is about to be written to. r is nil if that is not part of a run.
func (s *State) beginWrite(r *Run, e Event) {
	if e.Change.Identity != "" {
		put(&s.Names, e.Change.Identity, e.Cluster)
	}
	entry := cmp.Or(s.Clusters[e.Cluster], new(deployed.Entry))
	put(&s.Clusters, e.Cluster, entry)
	invalidate := func(c *Cluster) {
		c.Identity = e.Change.Identity
		c.Kind = e.Change.Kind
		for _, name := range e.Change.Forget {
			delete(c.Fingerprints, name)
		}
	}
	if e.Run == 0 {
		entry.Update(nil, invalidate)
		return
	}

	step := r.Steps[e.Cluster]
	r.Writes += oneIf(!step.Changed)
	if isFirstWrite := r.Writes == 1 && !step.Changed; isFirstWrite && !r.Plan.Rollback {
		s.takeOverChanges(r)
	}
	step.Found = e.Found
	step.Changed = true
	entry.Update(r.Plan.Scope, func(c *Cluster) {
		invalidate(c)
		c.Verified = cmp.Or(e.Change.Verified, c.Verified)
		c.Promoted = cmp.Or(e.Change.Promoted, c.Promoted)
		if r.Plan.Rollback && c.Target != nil {
			entry.BeginUndo(r.Plan.Scope, r.Plan.Kept[e.Cluster], c.Target)
		}
		c.Target = r.Target(e.Cluster)
		c.HealthySince = time.Time{}
		if !r.Plan.Rollback && !c.Target.Equal(c.Verified) {
			if !c.WrittenSincePromotion {
				c.ChangeBegan = e.At
			}
			entry.RecordUndo(r.Number, e.At, *c)
		}
		c.WrittenSincePromotion = true
	})
	entry.BeginWrite(e.At, r.Target(e.Cluster).Revisions)
}

// finishStep records the result of a cluster's step.
func (s *State) finishStep(r *Run, e Event) {
	r.setStepState(e.Cluster, e.Result.State)
	step := r.Steps[e.Cluster]
	step.Message = e.Result.Message
	step.Revisions = e.Result.Revisions
	step.Ended = e.At

	entry := s.Clusters[e.Cluster]
	if entry == nil {
		return
	}
	if e.Result.State != Suspended {
		entry.Observe(e.At, e.Result.Revisions)
	}
	entry.Update(r.Plan.Scope, func(c *Cluster) {
		for name, fingerprint := range e.Result.Fingerprints {
			put(&c.Fingerprints, name, fingerprint)
		}
		switch {
		case e.Result.State == Healthy:
			step.Found = e.Found
			c.Target = r.Target(e.Cluster)
			c.Verified = c.Target
			if c.HealthySince.IsZero() {
				c.HealthySince = e.At
			}
			if r.Plan.Rollback {
				entry.MarkUndone(r.Plan.Scope, r.Plan.Kept[e.Cluster])
			}
		case e.Result.State.IsFailure():
			c.HealthySince = time.Time{}
			entry.Unverify(r.Number, c)
		}
	})
}

// RevisionKey returns a sync's key in State.Passed.
func RevisionKey(sync, source string) string { return sync + " " + source }

// passWave promotes the healthy clusters of a run's current wave, and advances the run to the next wave.
func (s *State) passWave(r *Run) {
	wave := r.Plan.Waves[r.Wave]
	passed := entriesOf(&s.Passed, wave.Name)
	var pins []desired.Pin
	for _, target := range wave.Targets {
		entry := s.Clusters[target.Cluster]
		if entry == nil || r.Steps[target.Cluster].State != Healthy {
			continue
		}
		entry.Update(r.Plan.Scope, func(c *Cluster) {
			if r.Plan.Rollback && c.Promoted == nil {
				return // a rollback passes no gates, so it cannot be a cluster's first promotion
			}
			kept := r.Plan.Kept[target.Cluster]
			c.Promote(r.Plan.Rollback, kept)
			for sync, revision := range target.Revisions {
				if !slices.Contains(kept, sync) {
					passed[RevisionKey(sync, revision.Source)] = revision
				}
			}
			for _, pin := range target.Pins {
				if !slices.Contains(kept, pin.Sync) {
					pins = append(pins, pin)
				}
			}
		})
	}
	// The newest on each track comes last, and wins over one that has stayed behind, such as a suspended object's.
	slices.SortFunc(pins, func(a, b desired.Pin) int { return cmp.Or(a.Run-b.Run, cmp.Compare(a.Hash, b.Hash)) })
	for _, pin := range pins {
		entriesOf(&s.PassedPins, wave.Name)[pin.Track()] = pin
	}
	r.Wave++
	r.FirstPending = 0
	r.Failures = 0
	r.ApprovedBy = ""
	r.HasEntered = false
	r.HasPassedEntryGates = false
}

// entriesOf returns a wave's entries in a map, and creates what is missing.
func entriesOf[V any](byWave *map[string]map[string]V, wave string) map[string]V {
	if (*byWave)[wave] == nil {
		put(byWave, wave, map[string]V{})
	}
	return (*byWave)[wave]
}

// recordResult adds an approval, or a verdict of the gates, to the result of the event's wave.
func (r *Run) recordResult(e Event) {
	result := r.Results[e.Wave]
	isRepeated := func(earlier runplan.GateResult) bool {
		return slices.ContainsFunc(e.Gates, func(gate runplan.GateResult) bool { return gate.Name == earlier.Name })
	}
	result.Gates = append(slices.DeleteFunc(slices.Clone(result.Gates), isRepeated), e.Gates...)
	switch e.Kind {
	case WaveApproved:
		result.ApprovedBy = e.By
	case WavePassed:
		result.Passed = e.At
	}
	put(&r.Results, e.Wave, result)
}
