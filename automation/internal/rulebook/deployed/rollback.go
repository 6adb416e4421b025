package deployed

import (
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// NewValuesInRollback returns the secrets and outputs for which a rollback would write a value that the
// cluster neither has now nor had in the release that is being restored.
func (c Cluster) NewValuesInRollback(restored, found desired.Release) []desired.Difference {
	held := c.LastWritten()
	return slices.Concat(
		newValues(desired.SecretPart, found.Secrets, held.Secrets, restored.Secrets),
		newValues(desired.ExtraPart, found.Extra, held.Extra, restored.Extra),
	)
}

// newValues returns the found fingerprints that match neither the held nor the restored ones. It leaves
// out those for which the record has nothing to compare with.
func newValues(part desired.Part, found, held, restored map[string]string) []desired.Difference {
	var changes []desired.Difference
	for _, d := range desired.Differences(part, found, held) {
		name := d.Name
		restoredIsUnknown := restored[name] == "" || restored[name] == UnknownFingerprint
		cannotCompare := held[name] == UnknownFingerprint || (held[name] == "" && restoredIsUnknown)
		if found[name] != "" && found[name] != restored[name] && !cannotCompare {
			changes = append(changes, d)
		}
	}
	return changes
}
