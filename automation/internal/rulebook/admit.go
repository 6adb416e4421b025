package rulebook

import "slices"

const (
	// UnknownFingerprint stands for a secret or an install that a first-format record cannot identify.
	UnknownFingerprint = "unknown"
	// UnkeyedFingerprint stands for a secret in a plan that was made before the fleet had a key for fingerprints.
	UnkeyedFingerprint = "unkeyed"
)

// Admit decides whether a step may write the release that it has found, which may hold secrets and Extra
// resources that the plan did not show. If the wave's safeguards must come into force first, it returns
// the event that says so. The step may go on after that event, unless its safeguards include an approval.
//
// An approval covers the plan, what the plan names as not predicted, and what earlier such events have named.
// It covers those whatever their value, or a token that differs at each reading could never be approved.
//
// planned is the cluster's release in the plan, and onChange the wave's safeguards.
func (r *Run) Admit(cluster string, known Cluster, planned, found Release, onChange Safeguards) *Event {
	wave := r.Plan.Waves[r.Wave]
	var unapproved, unplanned []Difference
	if r.Plan.Rollback {
		unapproved = unrestored(known, planned, found)
		unplanned = unapproved
	} else {
		unapproved, unplanned = known.Unapproved(found), deviations(planned, found)
	}

	news := slices.DeleteFunc(slices.Clone(unplanned), func(d Difference) bool { return slices.Contains(wave.Unplanned, d) })
	isGuarded := wave.Approval && r.ApprovedBy != "" || !onChange.Approval && (!wave.Settled || r.Plan.Rollback)
	if !isGuarded {
		news = union(unplanned, unapproved)
	}
	if len(news) == 0 {
		return nil
	}
	message := "found a change that the plan did not show: " + Describe(news)
	return &Event{Kind: WaveReopened, Run: r.Number, Wave: wave.Name, Cluster: cluster, Safeguards: &onChange, Unplanned: news, Message: message}
}

// deviations returns all in which a step has found something other than what the plan predicted.
func deviations(planned, found Release) []Difference {
	if planned.IsFirstFormat() {
		return nil
	}
	return slices.DeleteFunc(found.Changes(planned), func(d Difference) bool {
		return d.Part == SecretPart && planned.Secrets[d.Name] == UnkeyedFingerprint
	})
}

// unrestored returns the secrets and outputs with which a rollback would write a value that the cluster
// neither has now nor had before.
func unrestored(known Cluster, before, found Release) (changes []Difference) {
	note := func(part Part, now, held, earlier map[string]string) {
		for _, d := range differences(part, now, held, func(a, b string) bool { return a == b }) {
			isUnknown := held[d.Name] == UnknownFingerprint || held[d.Name] == "" && (earlier[d.Name] == "" || earlier[d.Name] == UnknownFingerprint)
			if now[d.Name] != "" && now[d.Name] != earlier[d.Name] && !isUnknown {
				changes = append(changes, d)
			}
		}
	}
	note(SecretPart, found.Secrets, known.Held().Secrets, before.Secrets)
	note(ExtraPart, found.Extra, known.Held().Extra, before.Extra)
	return changes
}

// reopen brings a wave's safeguards into force. If they include an approval, the step starts again after it.
func (r *Run) reopen(e Event) {
	r.Plan.Waves = slices.Clone(r.Plan.Waves) // readers may hold the earlier ones
	wave := &r.Plan.Waves[r.Wave]
	wave.Safeguards, wave.Settled = *e.Safeguards, r.Plan.Rollback
	wave.Unplanned = union(wave.Unplanned, e.Unplanned)
	if wave.Approval {
		r.ApprovedBy = ""
		r.move(e.Cluster, Pending)
		r.Steps[e.Cluster].Message = e.Message
	}
}
