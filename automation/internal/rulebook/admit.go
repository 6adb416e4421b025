package rulebook

import "slices"

// UnknownFingerprint stands for a secret or an install that a first-format record cannot identify.
const UnknownFingerprint = "unknown"

// Admit decides whether a step may write the release that it has found, which may hold secrets and Extra
// resources that the plan did not show. If the wave's safeguards must come into force first, it returns
// the event that says so. The step may go on after that event, unless its safeguards include an approval.
//
// planned is the cluster's release in the plan, and onChange the wave's safeguards.
func (r *Run) Admit(cluster string, known Cluster, planned, found Release, onChange Safeguards) *Event {
	wave := r.Plan.Waves[r.Wave]
	unapproved := known.Unapproved(found)
	if r.Plan.Rollback {
		unapproved = unrestored(known, planned, found)
	}
	switch isApproved := wave.Approval && r.ApprovedBy != ""; {
	case len(unapproved) == 0:
		return nil
	case !onChange.Approval && (!wave.Settled || r.Plan.Rollback):
		return nil
	case isApproved && (wave.Reopened || planned.IsFirstFormat()):
		return nil
	case isApproved:
		shown, changedSince := known.Unapproved(planned), found.Changes(planned)
		unapproved = slices.DeleteFunc(unapproved, func(d Difference) bool { return slices.Contains(shown, d) || !slices.Contains(changedSince, d) })
		if len(unapproved) == 0 {
			return nil
		}
	}
	message := "found a change that the plan did not show: " + Describe(unapproved)
	return &Event{Kind: WaveReopened, Run: r.Number, Wave: wave.Name, Cluster: cluster, Safeguards: &onChange, Message: message}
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
	wave.Safeguards, wave.Reopened, wave.Settled = *e.Safeguards, true, r.Plan.Rollback
	if wave.Approval {
		r.ApprovedBy = ""
		r.move(e.Cluster, Pending)
		r.Steps[e.Cluster].Message = e.Message
	}
}
