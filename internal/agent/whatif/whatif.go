// Package whatif makes ARM's what-if fit to show and to act on: noise is set apart, and secrets are masked.
package whatif

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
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

// Source knows a deployment's secrets.
type Source interface {
	// Secrets returns their texts.
	Secrets() []string
	// MayHide reports whether a text could hold a secret that ARM read from Key Vault.
	MayHide(text string) bool
	// MayHoldSecret reports whether a property may hold a secret in Azure now, whatever its text.
	MayHoldSecret(p Property) bool
	// GetsSecret reports whether the value that the deployment would give a property may hold a secret.
	GetsSecret(p Property, value any) bool
}

// Property is one value of a resource.
type Property struct {
	ResourceID, Path string
	// Item is the name beside it, if it is the value in a list of names and values.
	Item string
}

// Read leaves out the resources that are not the template's. Learnt are marks of more noise.
func Read(changes []arm.Change, source Source, learnt []string) (diff Diff) {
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
				// A mark may have been learnt before the property was known to hold a secret.
				isLearnt := slices.Contains(learnt, mark(r.ID, line)) || slices.Contains(learnt, mark(r.ID, m.lineByText(d)))
				if isNoise(change.ResourceID, d) || isLearnt {
					r.Noise = append(r.Noise, line)
				} else {
					r.Action, r.Changes = Modify, append(r.Changes, line)
				}
			}
		case "NoChange":
		default:
			r.Action = Unknown
		}
		if r.Action == Create && slices.Contains(learnt, mark(r.ID, Line{})) {
			r.Action, r.Changes = Unknown, nil
		}
		diff = append(diff, r)
	}
	return diff
}

// leaves returns the innermost deltas, with whole paths.
func leaves(parent string, deltas []arm.Delta) (all []arm.Delta) {
	for _, d := range deltas {
		if d.Path = strings.TrimPrefix(parent+"."+d.Path, "."); len(d.Children) > 0 {
			all = append(all, leaves(d.Path, d.Children)...)
		} else {
			all = append(all, d)
		}
	}
	return all
}

// Marks returns what Read needs to take these changes for noise in future. Whatever what-if reports right
// after a deployment is noise, since deploying does not make it go away.
func (diff Diff) Marks() (marks []string) {
	for _, r := range diff {
		if r.Action == Create { // under a name that differs each time, or that ARM cannot read
			marks = append(marks, mark(r.ID, Line{}))
			continue
		}
		for _, line := range r.Changes {
			if !strings.HasSuffix(line.Path, ".image") { // someone was quick to change it
				marks = append(marks, mark(r.ID, line))
			}
		}
	}
	return marks
}

// mark leaves out the value to come, which the template decides, and which may differ at each try.
func mark(id string, line Line) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.ToLower(id)+"\n"+line.Path+"\n"+line.Before)))
}

// Changed reports whether anything is known to change.
func (diff Diff) Changed() bool {
	return slices.ContainsFunc(diff, func(r Resource) bool { return r.Action != Keep && r.Action != Unknown })
}

// Text returns the changes, a line each.
func (diff Diff) Text() string {
	heads := map[Action]string{Create: "+ %s\n", Modify: "~ %s\n", Delete: "- %s\n", Unknown: "? %s (ARM cannot tell)\n"}
	var text strings.Builder
	for _, r := range diff {
		if r.Action != Keep {
			fmt.Fprintf(&text, heads[r.Action], Name(r.ID))
			write(&text, r.Changes)
		}
	}
	return text.String()
}

// NoiseText returns what was set apart.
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
