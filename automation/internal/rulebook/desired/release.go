// Package desired defines a release, which is the desired state of one cluster, and the comparison of two releases.
// Its types are part of the run record's format: fields may be added, but a JSON name or a stored value must never change.
package desired

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Release is everything that a run may write to one cluster. The plan, the decision to ask for approval,
// the write and the rollback all compare releases with Changes, so they cannot disagree.
type Release struct {
	// Scope, if set, says that the release has only those syncs, and leaves the rest of the cluster as it is.
	Scope Scope `json:"scope,omitempty"`
	// Description is the key under which the record keeps the cluster's frozen description.
	Description string `json:"description"`
	// Revisions holds each sync's pinned revision. A sync that follows its source has no entry.
	Revisions map[string]Revision `json:"revisions,omitempty"`
	// Pins holds those of nested sources, charts and values, by their names in a plan.
	Pins map[string]Pin `json:"pins,omitempty"`
	// Patches holds a digest of the patches that carry each sync's pins.
	Patches map[string]string `json:"patches,omitempty"`
	// Nested is the key under which the record keeps the tree that those patches are made from, if there is one.
	// Changes ignores it.
	Nested string `json:"nested,omitempty"`
	// FluxVersion is the version to install, even if the description names none.
	FluxVersion string `json:"fluxVersion,omitempty"`
	// HandedOver is true if flux.force is in effect, even if the description no longer sets it.
	HandedOver bool `json:"handedOver,omitempty"`

	// Controllers is a digest of the controllers and cloud rights, as described and as rendered.
	Controllers string `json:"controllers,omitempty"`
	// ControllersKey identifies the description and the build of fluxfleet from which that digest was rendered. It is
	// a cache key that saves rendering again, and Changes ignores it.
	ControllersKey string `json:"controllersKey,omitempty"`
	// Shared is a digest of the description without its syncs. A release in the first format has none. Changes ignores
	// it, because a setting counts only if it reaches the controllers or a sync.
	Shared string `json:"shared,omitempty"`
	// Syncs holds the digests of each sync.
	Syncs map[string]Sync `json:"syncs,omitempty"`
	// Resources is a digest of the sync stack's resources, for a cluster that has no syncs.
	Resources string `json:"resources,omitempty"`

	// Secrets holds a keyed fingerprint of each secret and credential, by its path in the description.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Extra holds a fingerprint of each output of the caller's own stack and, under ExtraResources, the
	// run that last changed that stack's resources.
	Extra map[string]string `json:"extra,omitempty"`
	// Unpredicted are the parts that could not be determined at planning time. The cluster's step fills them in.
	Unpredicted []Part `json:"unpredicted,omitempty"`
}

// Sync is the digests of one sync in a release.
type Sync struct {
	// Settings covers its settings and plain values. OwnSettings leaves out the values that it inherits from the cluster.
	Settings    string `json:"settings"`
	OwnSettings string `json:"own"`
	// Resources covers the resources that it renders to. ResourcesKey is a cache key, like ControllersKey.
	Resources    string `json:"resources"`
	ResourcesKey string `json:"resourcesKey"`
	// Origin is set if the sync was taken from another release.
	Origin *Origin `json:"origin,omitempty"`
}

// ExtraResources is the key in Release.Extra for the stack's resources as a whole.
const ExtraResources = ""

// Part is a category of a release's contents.
type Part string

// The parts of a release.
const (
	ControllersPart Part = "controllers"
	RevisionPart    Part = "revision"
	PinPart         Part = "pin"
	SettingsPart    Part = "settings"
	SecretPart      Part = "secret"
	ExtraPart       Part = "extra"
)

// Difference is one difference between two releases.
type Difference struct {
	Part Part `json:"part"`
	// Name is a sync, a pin, a secret's path or an output. It is empty for the part as a whole.
	Name string `json:"name,omitempty"`
	// Sync is the sync that a pin belongs to.
	Sync string `json:"sync,omitempty"`
}

// String describes the difference for a message.
func (d Difference) String() string {
	switch {
	case d.Part == ControllersPart:
		return "Flux's controllers or cloud rights"
	case d.Part == RevisionPart:
		return "the revision of sync " + d.Name
	case d.Part == PinPart && d.Name == "":
		return "the patches that carry the pins of sync " + d.Sync
	case d.Part == PinPart:
		return "the pin of " + d.Name
	case d.Part == SettingsPart && d.Name == "":
		return "the resources that the syncs render to"
	case d.Part == SettingsPart:
		return "the settings or values of sync " + d.Name
	case d.Part == SecretPart:
		return "the secret or credential at " + d.Name
	case d.Name == ExtraResources:
		return "the resources of Extra"
	default:
		return "the output " + d.Name + " of Extra"
	}
}

// Describe returns the differences as a comma-separated list for a message.
func Describe(differences []Difference) string {
	var words []string
	for _, d := range differences {
		words = append(words, d.String())
	}
	return strings.Join(words, ", ")
}

// IsFirstFormat reports whether the release was stored in the record's first format, which has no digests.
func (r Release) IsFirstFormat() bool { return r.Shared == "" }

// RendersLike reports whether the syncs of two releases render to the same resources, whatever their revisions are.
func (r Release) RendersLike(other Release) bool {
	return r.Resources == other.Resources && maps.EqualFunc(r.Syncs, other.Syncs, func(a, b Sync) bool { return a.Resources == b.Resources })
}

// Changes returns the differences from an earlier release, except in parts that either one lists as
// unpredicted. For a cluster that has no release yet, from is the zero Release.
func (r Release) Changes(from Release) []Difference {
	revisions := differences(RevisionPart, r.Revisions, from.Revisions, Revision.IsSamePin)
	revisions = append(revisions, r.pinChanges(from, revisions)...)
	if from.Description != "" && (r.IsFirstFormat() || from.IsFirstFormat()) {
		if r.Description != from.Description {
			return append(revisions, Difference{Part: SettingsPart})
		}
		return revisions
	}

	var changes []Difference
	if r.Controllers != from.Controllers && r.Controllers != "" { // without a flux stack, the controllers are left alone
		changes = append(changes, Difference{Part: ControllersPart})
	}
	settings := differences(SettingsPart, r.Syncs, from.Syncs, func(a, b Sync) bool { return a.Settings == b.Settings })
	if len(settings) == 0 && (!r.RendersLike(from) || from.Description == "") {
		settings = []Difference{{Part: SettingsPart}}
	}
	secrets := differences(SecretPart, r.Secrets, from.Secrets, isEqual)
	extra := differences(ExtraPart, r.Extra, from.Extra, isEqual)
	changes = slices.Concat(changes, revisions, settings, secrets, extra)
	return slices.DeleteFunc(changes, func(d Difference) bool {
		return slices.Contains(r.Unpredicted, d.Part) || slices.Contains(from.Unpredicted, d.Part)
	})
}

// Differences returns the keys whose fingerprints differ between two maps, in sorted order.
func Differences(part Part, now, before map[string]string) []Difference {
	return differences(part, now, before, isEqual)
}

func isEqual(a, b string) bool { return a == b }

// differences returns the keys whose values differ between two maps, in sorted order.
func differences[V any](part Part, now, before map[string]V, isSame func(a, b V) bool) (changes []Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(before))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !isSame(now[name], before[name]) {
			changes = append(changes, Difference{Part: part, Name: name})
		}
	}
	return changes
}

// FluxStackDigest returns a digest of the parts of the release that go into the cluster's flux stack.
func (r Release) FluxStackDigest() string {
	secrets := maps.Clone(r.Secrets)
	maps.DeleteFunc(secrets, func(path, _ string) bool {
		key, _, _ := strings.Cut(path, ".")
		isAddress := strings.HasSuffix(path, ".url") || strings.HasSuffix(path, ".repository") // cloud rights are derived from these
		return !slices.Contains([]string{"flux", "eks", "aks"}, key) && !isAddress
	})
	return digest(r.Controllers, mapText(secrets))
}

// SyncStackDigest returns a digest of the parts of the release that go into the cluster's sync stack.
func (r Release) SyncStackDigest() string {
	syncs := map[string]string{}
	for name, sync := range r.Syncs {
		syncs[name] = sync.Settings + sync.Resources + r.Revisions[name].pin() + r.Patches[name]
	}
	secrets := maps.Clone(r.Secrets)
	maps.DeleteFunc(secrets, func(path, _ string) bool { return IsInstallSecret(path) })
	outputs := maps.Clone(r.Extra)
	delete(outputs, ExtraResources)
	return digest(r.Resources, mapText(syncs), mapText(secrets), mapText(outputs))
}

// PlainDigest returns a digest of the release without its secrets, which may differ each time they are read.
func (r Release) PlainDigest() string {
	r.Secrets = nil
	return digest(r.FluxStackDigest(), r.SyncStackDigest())
}

// mapText formats a map for a digest. A nil map and an empty one give the same text.
func mapText(m map[string]string) string { return fmt.Sprintf("%q", m) }

func digest(parts ...string) string {
	data, _ := json.Marshal(parts) // encoding strings cannot fail
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}

// Union returns a, followed by the differences in b that it lacks.
func Union(a, b []Difference) []Difference {
	all := slices.Clone(a)
	for _, d := range b {
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}
