package rulebook

import (
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// WaveResult is what has happened to one wave of a run, apart from its clusters' steps.
type WaveResult struct {
	// ApprovedBy is who last approved it.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Gates are those that have run to a verdict.
	Gates []runplan.GateResult `json:"gates,omitempty"`
	// Passed is when it passed, if it has.
	Passed time.Time `json:"passed,omitzero"`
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
