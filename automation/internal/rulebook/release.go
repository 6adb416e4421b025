package rulebook

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// Release is everything that a run may write to one cluster. The plan, the decision to ask for approval,
// the write and the rollback all compare releases with Changes, so they cannot disagree.
type Release struct {
	// Description is the key under which the record keeps the cluster's frozen description.
	Description string `json:"description"`
	// Revisions are by sync. One that follows its source has none.
	Revisions map[string]Revision `json:"revisions,omitempty"`
	// FluxVersion is the version that is installed, also where the description names none.
	FluxVersion string `json:"fluxVersion,omitempty"`
	// HandedOver says that flux.force is in effect, also where the description no longer sets it.
	HandedOver bool `json:"handedOver,omitempty"`

	// Controllers is a digest of the controllers and cloud rights, as described and as rendered.
	Controllers string `json:"controllers,omitempty"`
	// Resources is such a digest of the syncs' resources. A release in the first format has none.
	Resources string `json:"resources,omitempty"`
	// Settings holds a digest of each sync's settings and plain values.
	Settings map[string]string `json:"settings,omitempty"`
	// ControllersKey and ResourcesKey identify the description and the build of fluxfleet that those
	// were rendered from. They are not compared, and only spare that build from rendering again.
	ControllersKey string `json:"controllersKey,omitempty"`
	ResourcesKey   string `json:"resourcesKey,omitempty"`

	// Secrets holds a keyed fingerprint of each secret and credential, by its path in the description.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Extra holds one for each output of the caller's own stack and, under ExtraResources, the run
	// that last changed that stack's resources.
	Extra map[string]string `json:"extra,omitempty"`
	// Unpredicted are the parts that the planner could not see. The cluster's step fills them in.
	Unpredicted []Part `json:"unpredicted,omitempty"`
}

// ExtraResources is the key in Release.Extra that stands for the stack's resources.
const ExtraResources = ""

// Part is one kind of thing that a release holds.
type Part string

// The parts of a release.
const (
	ControllersPart Part = "controllers"
	RevisionPart    Part = "revision"
	SettingsPart    Part = "settings"
	SecretPart      Part = "secret"
	ExtraPart       Part = "extra"
)

// Difference is one thing in which two releases differ.
type Difference struct {
	Part Part `json:"part"`
	// Name is a sync, a secret's path or an output. It is empty for the part as a whole.
	Name string `json:"name,omitempty"`
}

func (d Difference) String() string {
	switch {
	case d.Part == ControllersPart:
		return "Flux's controllers or cloud rights"
	case d.Part == RevisionPart:
		return "the revision of sync " + d.Name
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

// Describe lists differences in words.
func Describe(differences []Difference) string {
	var words []string
	for _, d := range differences {
		words = append(words, d.String())
	}
	return strings.Join(words, ", ")
}

// IsFirstFormat reports whether the release was recorded without digests.
func (r Release) IsFirstFormat() bool { return r.Resources == "" }

// Changes returns all in which the release differs from an earlier one, except the parts that either
// leaves unpredicted. The zero Release stands for a cluster that has none.
func (r Release) Changes(from Release) []Difference {
	revisions := differences(RevisionPart, r.Revisions, from.Revisions, Revision.IsSamePin)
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
	isSame := func(a, b string) bool { return a == b }
	settings := differences(SettingsPart, r.Settings, from.Settings, isSame)
	if len(settings) == 0 && (r.Resources != from.Resources || from.Description == "") {
		settings = []Difference{{Part: SettingsPart}}
	}
	changes = slices.Concat(changes, revisions, settings, differences(SecretPart, r.Secrets, from.Secrets, isSame), differences(ExtraPart, r.Extra, from.Extra, isSame))
	return slices.DeleteFunc(changes, func(d Difference) bool {
		return slices.Contains(r.Unpredicted, d.Part) || slices.Contains(from.Unpredicted, d.Part)
	})
}

func differences[V any](part Part, now, before map[string]V, isSame func(a, b V) bool) (changes []Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(before))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !isSame(now[name], before[name]) {
			changes = append(changes, Difference{part, name})
		}
	}
	return changes
}

// IsOfInstall reports whether a secret's path leads into Flux's own install.
func IsOfInstall(path string) bool { return strings.HasPrefix(path, "flux.") }

// FluxStackDigest sums up what the cluster's flux stack holds of the release.
func (r Release) FluxStackDigest() string {
	secrets := maps.Clone(r.Secrets)
	maps.DeleteFunc(secrets, func(path, _ string) bool {
		key, _, _ := strings.Cut(path, ".")
		isPlace := strings.HasSuffix(path, ".url") || strings.HasSuffix(path, ".repository") // which rights are derived from
		return !slices.Contains([]string{"flux", "eks", "aks"}, key) && !isPlace
	})
	return digest(r.Controllers, entries(secrets))
}

// SyncStackDigest sums up what the cluster's sync stack holds of the release.
func (r Release) SyncStackDigest() string {
	pins := map[string]string{}
	for sync, revision := range r.Revisions {
		pins[sync] = revision.pin()
	}
	secrets, outputs := maps.Clone(r.Secrets), maps.Clone(r.Extra)
	maps.DeleteFunc(secrets, func(path, _ string) bool { return IsOfInstall(path) })
	delete(outputs, ExtraResources)
	return digest(r.Resources, entries(r.Settings), entries(pins), entries(secrets), entries(outputs))
}

// entries gives a nil map and an empty one the same text.
func entries(m map[string]string) string { return fmt.Sprintf("%q", m) }

func digest(parts ...string) string {
	data, _ := json.Marshal(parts) // text always encodes
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}

// Revision is a commit or a digest, and how Flux is to find it.
type Revision struct {
	Hash string `json:"hash"`
	// Branch is a branch that holds the commit, if one is known.
	Branch string `json:"branch,omitempty"`
	// AnyBranch says that Flux is not told Branch, so that the pin survives the branch's deletion.
	AnyBranch bool `json:"anyBranch,omitempty"`
	// Tag is set when the commit is on no branch, and Flux can find it only by this tag.
	Tag string `json:"tag,omitempty"`
	// Source tells repositories apart, where clusters have different ones under one sync's name.
	Source string `json:"source,omitempty"`
	// Given says that a person gave the hash, as they must for a source that only the clusters reach.
	Given bool `json:"given,omitempty"`
	// Hotfix says that it came with --hotfix, and that the next revision must contain it.
	Hotfix bool `json:"hotfix,omitempty"`
}

// PinnedBranch returns the branch that Flux is told, or nothing.
func (r Revision) PinnedBranch() string {
	if r.AnyBranch {
		return ""
	}
	return r.Branch
}

// IsSamePin reports whether Flux is told the same for both revisions.
func (r Revision) IsSamePin(other Revision) bool { return r.pin() == other.pin() }

func (r Revision) pin() string {
	return strings.Join([]string{r.Source, r.Hash, r.PinnedBranch(), r.Tag}, " ")
}

// Changes returns what a release would change on the cluster. After a write that did not pass, the
// cluster may hold parts of both the release that was written and the one before it.
func (c Cluster) Changes(release Release) []Difference {
	return union(release.Changes(c.Target.release()), release.Changes(c.Verified.release()))
}

func union(a, b []Difference) []Difference {
	all := slices.Clone(a)
	for _, d := range b {
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

// Written returns the target that was last written to the cluster and, if that differs, the one that it last ran well.
func (c Cluster) Written() []*Target {
	targets := slices.CompactFunc([]*Target{c.Target, c.Verified}, (*Target).Equal)
	return slices.DeleteFunc(targets, func(t *Target) bool { return t == nil })
}

// Unfinished returns the parts whose last write did not pass. The next step repeats it, whatever it changes.
func (c Cluster) Unfinished() (parts []Difference) {
	held := c.Held()
	if held.Controllers != "" && c.Fingerprints[string(fleetstack.Flux)] != held.FluxStackDigest() {
		parts = append(parts, Difference{Part: ControllersPart})
	}
	if c.Fingerprints[string(fleetstack.Sync)] != held.SyncStackDigest() {
		parts = append(parts, Difference{Part: SettingsPart})
	}
	return parts
}

// Unapproved returns all in which a release differs from the one that the cluster's wave last passed with.
func (c Cluster) Unapproved(release Release) []Difference {
	return release.Changes(c.Promoted.release())
}

// Held returns the release that was last written to the cluster, or the zero Release.
func (c Cluster) Held() Release { return c.Target.release() }

func (t *Target) release() Release { return cmp.Or(t, &Target{}).Release }
