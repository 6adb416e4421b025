package deployed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Entry is all that the record keeps about a cluster between runs.
type Entry struct {
	// Cluster is the state that the latest run without a scope left. Read it through View.
	Cluster
	// Syncs holds the state of each sync that a run with a scope has reached since.
	Syncs map[string]Cluster `json:"syncs,omitempty"`
	// Undo holds the latest change to each piece of the cluster's release.
	Undo map[string]Undo `json:"undo,omitempty"`
	// Seen holds the revision that each sync was last seen to run. Read it through LastSeen.
	Seen map[string]string `json:"seen,omitempty"`
	// Touched is when a step last began to write to the cluster, or ended on it, or when it was suspended or unsuspended.
	Touched time.Time `json:"touched,omitzero"`
}

// View returns a copy of the cluster's state, as far as it concerns a scope. The entry may be nil.
func (e *Entry) View(scope desired.Scope) Cluster {
	if e == nil {
		return Cluster{}
	}
	view := e.Cluster
	view.Fingerprints = maps.Clone(e.Fingerprints)
	if scope == nil && len(e.Syncs) == 0 {
		return view
	}

	view.Target = e.assemble(scope, func(c Cluster) *Target { return c.Target })
	view.Verified = e.assemble(scope, func(c Cluster) *Target { return c.Verified })
	view.Promoted = e.assemble(scope, func(c Cluster) *Target { return c.Promoted })
	view.HealthySince = e.HealthyFor(scope)
	view.WrittenSincePromotion = false
	view.ChangeBegan = time.Time{}
	isVerified, parts := true, e.partsOf(scope)
	for _, part := range parts {
		view.WrittenSincePromotion = view.WrittenSincePromotion || part.WrittenSincePromotion
		view.ChangeBegan = later(view.ChangeBegan, part.ChangeBegan)
		isVerified = isVerified && part.Target != nil && part.Fingerprints[syncStack] == part.Target.SyncStackDigest()
	}

	// The fingerprint of the values cannot be taken apart, so it is known only to the run that stored it.
	delete(view.Fingerprints, ValuesFingerprint)
	delete(view.Fingerprints, syncStack)
	if len(scope) == 1 {
		view.setFingerprint(ValuesFingerprint, e.Syncs[scope[0]].Fingerprints[ValuesFingerprint])
	}
	if isVerified {
		view.setFingerprint(syncStack, view.Target.SyncStackDigest())
	}
	return view
}

// partsOf returns the states that a scope's view is made of.
func (e *Entry) partsOf(scope desired.Scope) []Cluster {
	var parts []Cluster
	if !isAllReplaced(scope, e.Syncs) {
		parts = append(parts, e.Cluster)
	}
	for sync, part := range e.Syncs {
		if scope.Has(sync) {
			parts = append(parts, part)
		}
	}
	return parts
}

// assemble returns one of the targets of a scope's view.
func (e *Entry) assemble(scope desired.Scope, targetOf func(Cluster) *Target) *Target {
	replacements := map[string]*Target{}
	for sync, part := range e.Syncs {
		if scope.Has(sync) {
			replacements[sync] = targetOf(part)
		}
	}
	base := targetOf(e.Cluster)
	// A sync can be healthy on a cluster that has never been so as a whole.
	for _, sync := range scope {
		base = cmp.Or(base, replacements[sync])
	}
	return base.Assemble(scope, replacements)
}

// HealthyFor returns the HealthySince of a scope's view, and costs less than View.
func (e *Entry) HealthyFor(scope desired.Scope) time.Time {
	if scope == nil && len(e.Syncs) > 0 && e.Target != nil { // the whole is healthy if each of its syncs is
		scope = slices.AppendSeq(slices.Collect(maps.Keys(e.Syncs)), maps.Keys(e.Target.Syncs))
	}
	var since time.Time
	for _, part := range e.partsOf(scope) {
		if part.HealthySince.IsZero() {
			return time.Time{}
		}
		since = later(since, part.HealthySince)
	}
	return since
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// Update calls change with the view of a scope, and stores the result.
func (e *Entry) Update(scope desired.Scope, change func(*Cluster)) {
	view := e.View(scope)
	change(&view)
	if scope == nil {
		e.Cluster = view
		e.Syncs = nil
		return
	}

	e.Identity = view.Identity
	e.Kind = view.Kind
	for name, fingerprint := range view.Fingerprints {
		if name != syncStack && name != ValuesFingerprint {
			e.setFingerprint(name, fingerprint)
		}
	}
	if e.Syncs == nil {
		e.Syncs = map[string]Cluster{}
	}
	for _, sync := range scope {
		e.Syncs[sync] = view.partFor(sync, len(scope) == 1)
	}
}

// partFor returns the part of a view that concerns one of its syncs.
func (c Cluster) partFor(sync string, isOnlySync bool) Cluster {
	own := desired.Scope{sync}
	part := Cluster{
		Target: c.Target.Only(own), Verified: c.Verified.Only(own), Promoted: c.Promoted.Only(own),
		HealthySince: c.HealthySince, WrittenSincePromotion: c.WrittenSincePromotion, ChangeBegan: c.ChangeBegan,
	}
	if c.Target != nil && c.Fingerprints[syncStack] == c.Target.SyncStackDigest() {
		part.setFingerprint(syncStack, part.Target.SyncStackDigest())
	}
	if isOnlySync {
		part.setFingerprint(ValuesFingerprint, c.Fingerprints[ValuesFingerprint])
	}
	return part
}

// setFingerprint stores a fingerprint, unless it is empty.
func (c *Cluster) setFingerprint(name, fingerprint string) {
	if fingerprint == "" {
		return
	}
	if c.Fingerprints == nil {
		c.Fingerprints = map[string]string{}
	}
	c.Fingerprints[name] = fingerprint
}

// Migrate replaces each target that is still in the record's first format with the same target from migrated, which has
// digests. Only then can the cluster's syncs be told apart.
func (e *Entry) Migrate(migrated Cluster) {
	replace := func(stored **Target, withDigests *Target) bool {
		applies := *stored != nil && (*stored).IsFirstFormat() && (*stored).Equal(withDigests)
		if applies {
			*stored = withDigests
		}
		return applies
	}
	if replace(&e.Target, migrated.Target) {
		e.Fingerprints = maps.Clone(migrated.Fingerprints)
	}
	replace(&e.Verified, migrated.Verified)
	replace(&e.Promoted, migrated.Promoted)
}
