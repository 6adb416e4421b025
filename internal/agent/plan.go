package agent

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// plan returns a unit for each deployment. A deployment that has not changed keeps its stored unit, so that
// it is not sent again.
func (p *syncPass) plan(deployments []deployment) (units []state.Unit) {
	for _, d := range deployments {
		mac := hmac.New(sha256.New, []byte(p.Key))
		_ = json.NewEncoder(mac).Encode(d.Properties) // cannot fail: the value was decoded from JSON
		unit := state.Unit{Source: d.Source, Name: d.Name, Subscription: d.Subscription, Fingerprint: fmt.Sprintf("%.16x", mac.Sum(nil))}
		stored := slices.IndexFunc(p.Units, func(old state.Unit) bool {
			return old.Source == unit.Source && old.Fingerprint == unit.Fingerprint
		})
		if stored >= 0 {
			unit = p.Units[stored]
		}
		units = append(units, unit)
	}
	return units
}

// matchesStoredPlan reports whether the units deploy the same templates with the same parameters as the stored ones.
func (p *syncPass) matchesStoredPlan(units []state.Unit) bool {
	return contentDigest(units) == contentDigest(p.Units)
}

// contentDigest is equal for two plans that deploy the same templates with the same parameters.
func contentDigest(units []state.Unit) string {
	sum := sha256.New()
	for _, unit := range units {
		fmt.Fprintln(sum, unit.Source, unit.Fingerprint)
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}
