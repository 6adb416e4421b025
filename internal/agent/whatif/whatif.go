// Package whatif turns the result of ARM's what-if into a diff that is safe to show and to act on. It masks secrets,
// and separates real changes from noise: differences that what-if reports although nothing would change.
package whatif

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
)

// Action is what happens to a resource.
type Action string

// The actions. Unknown is for what ARM cannot predict.
const (
	Create  Action = "create"
	Modify  Action = "modify"
	Delete  Action = "delete"
	Keep    Action = "keep"
	Unknown Action = "unknown"
)

// Resource is the prediction for one resource.
type Resource struct {
	ID      string `json:"id"`
	Action  Action `json:"action"`
	Changes []Line `json:"changes,omitempty"`
	// Noise is what ARM reports although nothing would change.
	Noise []Line `json:"noise,omitempty"`
}

// Line is one property. Its values are JSON, and empty where there is none.
type Line struct {
	Path   string `json:"path"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// Diff is the prediction for some templates.
type Diff []Resource

// Source describes a deployment's secrets.
type Source interface {
	// Secrets returns their values.
	Secrets() []string
	// MayContainVaultSecret reports whether a string could contain a secret that ARM read from Key Vault.
	MayContainVaultSecret(text string) bool
	// MayHoldSecret reports whether a property may hold a secret in Azure now, whatever its text.
	MayHoldSecret(p Property) bool
	// GetsSecret reports whether the value that the deployment would give a property may hold a secret.
	GetsSecret(p Property, value any) bool
}

// Property is one value of a resource.
type Property struct {
	ResourceID, Path string
	// Item is the entry's name, if the property is the value in a list of name/value pairs.
	Item string
}

// Read builds a diff from ARM's changes, without the resources that the template does not manage. learnt holds
// the result of an earlier NoiseKeys, and identifies more noise.
func Read(changes []armops.Change, source Source, learnt []string) (diff Diff) {
	for _, change := range changes {
		r := Resource{ID: change.ResourceID, Action: Keep}
		m := masker{source, change}
		switch change.ChangeType {
		case "Ignore":
			continue
		case "Create":
			r.Action, r.Changes = Create, m.created()
		case "Modify":
			for _, d := range leaves("", change.Delta) {
				line := m.line(d)
				// The key may have been learnt before the property was known to hold a secret.
				isLearnt := slices.Contains(learnt, noiseKey(r.ID, line)) || slices.Contains(learnt, noiseKey(r.ID, m.lineByText(d)))
				if isNoise(change.ResourceID, d) || isLearnt {
					r.Noise = append(r.Noise, line)
				} else {
					r.Action = Modify
					r.Changes = append(r.Changes, line)
				}
			}
		case "NoChange":
		default:
			r.Action = Unknown
		}
		if r.Action == Create && slices.Contains(learnt, noiseKey(r.ID, Line{})) {
			r.Action = Unknown
			r.Changes = nil
		}
		diff = append(diff, r)
	}
	return diff
}

// leaves returns the innermost deltas, each with its full path.
func leaves(parent string, deltas []armops.Delta) (all []armops.Delta) {
	for _, d := range deltas {
		d.Path = strings.TrimPrefix(parent+"."+d.Path, ".")
		if len(d.Children) > 0 {
			all = append(all, leaves(d.Path, d.Children)...)
		} else {
			all = append(all, d)
		}
	}
	return all
}

// NoiseKeys returns keys that make Read treat these changes as noise in future. Call it on the diff from right
// after a deployment: whatever what-if reports then is noise, because deploying does not remove it.
func (diff Diff) NoiseKeys() (keys []string) {
	for _, r := range diff {
		if r.Action == Create { // the resource's name differs each time, or ARM cannot read the resource
			keys = append(keys, noiseKey(r.ID, Line{}))
			continue
		}
		for _, line := range r.Changes {
			if !strings.HasSuffix(line.Path, ".image") { // a different image is never noise: someone has just changed it
				keys = append(keys, noiseKey(r.ID, line))
			}
		}
	}
	return keys
}

// noiseKey ignores the new value, which the template decides and which may differ on each run.
func noiseKey(id string, line Line) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.ToLower(id)+"\n"+line.Path+"\n"+line.Before)))
}

// Changed reports whether anything is known to change.
func (diff Diff) Changed() bool {
	return slices.ContainsFunc(diff, func(r Resource) bool { return r.Action != Keep && r.Action != Unknown })
}

// Text returns the changes, one per line.
func (diff Diff) Text() string {
	heads := map[Action]string{Create: "+ %s\n", Modify: "~ %s\n", Delete: "- %s\n", Unknown: "? %s (ARM cannot predict the change)\n"}
	var text strings.Builder
	for _, r := range diff {
		if r.Action != Keep {
			fmt.Fprintf(&text, heads[r.Action], Name(r.ID))
			write(&text, r.Changes)
		}
	}
	return text.String()
}

// NoiseText returns the noise, in the same form as Text.
func (diff Diff) NoiseText() string {
	var text strings.Builder
	for _, r := range diff {
		if len(r.Noise) > 0 {
			fmt.Fprintf(&text, "  %s\n", Name(r.ID))
			write(&text, r.Noise)
		}
	}
	return text.String()
}

func write(text *strings.Builder, lines []Line) {
	for _, line := range lines {
		if line.Before != "" {
			fmt.Fprintf(text, "-     %s: %s\n", line.Path, line.Before)
		}
		if line.After != "" || line.Before == "" {
			fmt.Fprintf(text, "+     %s: %s\n", line.Path, cmp.Or(line.After, "null"))
		}
	}
}

// Name shortens an ID to the resource's type and name.
func Name(id string) string {
	if at := strings.Index(strings.ToLower(id), "/providers/"); at >= 0 {
		return id[at+len("/providers/"):]
	}
	return id
}
