package rulebook

import (
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// UnkeyedFingerprint is the placeholder for a secret in a plan that was made before the fleet had a fingerprint key.
const UnkeyedFingerprint = "unkeyed"

// Admit decides whether a step may write the release that it found, which may hold secrets and Extra
// resources that the plan did not show. It returns nil if the step may. Otherwise it returns a
// WaveReopened event, which puts the wave's safeguards into force. The step may continue once that event
// is recorded, unless the safeguards come before a wave's first write.
//
// An approval covers the plan, the parts that the plan lists as not predicted, and the changes that
// earlier WaveReopened events listed. It covers those whatever their values are. Otherwise a token that
// differs each time it is read could never be approved.
//
// planned is the cluster's release in the plan, and onChange holds the safeguards that the wave applies
// to a change.
func (r *Run) Admit(cluster string, known Cluster, planned, found desired.Release, onChange Safeguards) *Event {
	wave := r.Plan.Waves[r.Wave]
	var unapproved, unplanned []desired.Difference
	if r.Plan.Rollback {
		unapproved = known.NewValuesInRollback(planned, found)
		unplanned = unapproved
	} else {
		unapproved = known.Unapproved(found)
		unplanned = deviations(planned, found)
	}

	isApproved := wave.Approval && r.ApprovedBy != ""
	isUnsettledOrRollback := !wave.Settled || r.Plan.Rollback
	safeguardsAreInForce := isApproved || (!onChange.Approval && isUnsettledOrRollback)
	var uncovered []desired.Difference
	if safeguardsAreInForce {
		uncovered = slices.DeleteFunc(slices.Clone(unplanned), func(d desired.Difference) bool { return slices.Contains(wave.Unplanned, d) })
	} else {
		uncovered = desired.Union(unplanned, unapproved)
	}
	if len(uncovered) == 0 {
		return nil
	}
	return &Event{
		Kind: WaveReopened, Run: r.Number, Wave: wave.Name, Cluster: cluster, Safeguards: &onChange, Unplanned: uncovered,
		Message: "found a change that the plan did not show: " + desired.Describe(uncovered),
	}
}

// deviations returns the differences between the release that a step found and the one that the plan predicted.
func deviations(planned, found desired.Release) []desired.Difference {
	if planned.IsFirstFormat() {
		return nil
	}
	return slices.DeleteFunc(found.Changes(planned), func(d desired.Difference) bool {
		return d.Part == desired.SecretPart && planned.Secrets[d.Name] == UnkeyedFingerprint
	})
}

// reopenWave puts the current wave's safeguards into force. If some come before the first write, the
// cluster's step becomes pending, and starts again once they have passed.
func (r *Run) reopenWave(e Event) {
	r.Plan.Waves = slices.Clone(r.Plan.Waves) // readers may still hold the old slice
	wave := &r.Plan.Waves[r.Wave]
	wave.Safeguards = *e.Safeguards
	wave.Settled = r.Plan.Rollback
	wave.Unplanned = desired.Union(wave.Unplanned, e.Unplanned)
	if wave.Approval {
		r.ApprovedBy = ""
	}
	if wave.PrecedeWrites() {
		r.HasEntered = false
		r.setStepState(e.Cluster, Pending)
		r.Steps[e.Cluster].Message = e.Message
	}
}
