package pinning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/nested"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/rejection"
)

// chooser chooses the pins of one cluster.
type chooser struct {
	Rules
	resolver *nested.Resolver
	// wave is the cluster's, and earlierWaves are those before it.
	wave         Wave
	earlierWaves []Wave
	// current holds the pins that were last written to the cluster, whether or not it became healthy with them.
	current map[string]desired.Pin
	// unresolved are the subjects whose latest revision could not be found with this cluster's credentials.
	unresolved []nested.Subject
}

// choose implements nested.Input.Choose.
func (c *chooser) choose(ctx context.Context, subject nested.Subject) (nested.Choice, error) {
	own := c.ownPin(subject)
	// held is what stands in for a revision that the cluster is not to get.
	held := own
	if held.Hash == "" {
		held = c.wave.Passed[subject.Track()]
	}
	if held.Hash == "" { // its range may have been reworded
		held = subject.Highest(slices.Values([]desired.Pin{c.current[subject.Name]}))
	}
	stay := func(format string, args ...any) (nested.Choice, error) {
		return nested.Choice{Pin: held, Warning: fmt.Sprintf("%s stays at %s, since ", subject.Name, pin.Describe(held)) + fmt.Sprintf(format, args...)}, nil
	}

	chosen := c.verifiedPin(subject)
	switch {
	case subject.IsSuspended: // it fetches nothing, and Flux would not report on a new spec
		return nested.Choice{Pin: own}, nil
	case subject.IsSuspendedByHand && own.Hash != "":
		return stay("it was suspended by hand")
	case (c.KeepsAll || slices.Contains(c.Held, subject.Sync)) && held.Hash != "":
		return nested.Choice{Pin: held}, nil
	case chosen.Hash != "" && chosen.Hash != own.Hash && chosen.Run < own.Run && !c.AllowRevert:
		return stay("that is newer than %s, which was verified; add --allow-revert to go back", pin.Describe(chosen))
	case chosen.Hash != "":
	case c.From != "" && held.Hash != "":
		return stay("wave %s has verified no revision of it; roll out without --from to move it", c.From)
	default:
		var err error
		chosen, err = c.resolver.Latest(ctx, subject, own)
		if err != nil {
			held = c.fallBack(subject, held, err)
			if held.Hash == "" {
				return nested.Choice{}, err
			}
			return stay("it cannot be resolved: %v", err)
		}
		chosen.Run = c.Run
	}

	wasRolledBack := slices.Contains(c.RolledBack, rejection.RollbackKey(subject.Sync, chosen.ID()))
	if wasRolledBack && held.Hash != "" && held.Hash != chosen.Hash && !c.AllowRevert {
		return stay("%s was rolled back; publish a fix, or add --allow-revert to ship it again", pin.Describe(chosen))
	}
	return nested.Choice{Pin: chosen}, nil
}

// ownPin returns the cluster's current pin on a subject's track, or a zero one. Its object may have been renamed.
func (c *chooser) ownPin(subject nested.Subject) desired.Pin {
	if named := c.current[subject.Name]; named.Track() == subject.Track() {
		return named
	}
	for _, name := range slices.Sorted(maps.Keys(c.current)) {
		if c.current[name].Track() == subject.Track() {
			return c.current[name]
		}
	}
	return desired.Pin{}
}

// verifiedPin returns the pin that a run which leaves out some waves or clusters must take from the record. It is
// zero if there is none.
func (c *chooser) verifiedPin(subject nested.Subject) desired.Pin {
	if passed, exists := c.wave.Passed[subject.Track()]; exists && c.wave.IsCatchingUp && c.From == "" {
		return passed
	}
	for _, wave := range slices.Backward(c.earlierWaves) {
		passed, exists := wave.Passed[subject.Track()]
		switch {
		case wave.Name == c.From && !exists: // it may follow another range, as for pre-releases
			return subject.Highest(maps.Values(wave.Passed))
		case wave.Name == c.From, exists && !wave.Advances[subject.Track()] && c.From == "" && !c.Hotfix:
			return passed
		}
	}
	return desired.Pin{}
}

// fallBack returns the pin for a subject that cannot be resolved, or a zero one.
func (c *chooser) fallBack(subject nested.Subject, held desired.Pin, cause error) desired.Pin {
	if !source.IsExpected(cause) {
		return desired.Pin{}
	}
	c.unresolved = append(c.unresolved, subject)
	// A new branch or range waits for an outage to end. One that does not exist is for the pre-checks to report.
	_, isOutage := errors.AsType[source.Unreadable](cause)
	if named := c.current[subject.Name]; held.Hash == "" && isOutage && named.Source == subject.Source {
		return named
	}
	return held
}
