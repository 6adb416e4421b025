// Package change holds the changes that a plan predicts for the objects of a cluster, and their summary for a
// fleet. Secrets are masked in all of it.
package change

import "strings"

// Action is what happens to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	// Recreate means that the object is, or may be, deleted and then created again.
	Recreate Action = "recreate"
)

// Noise is a reason for setting a difference apart from those that a reviewer has to read.
type Noise string

// The kinds of noise. Only objects that a Helm chart renders have any.
const (
	// Hook marks an object that Helm creates only while it installs, upgrades or tests a release.
	Hook Noise = "hooks"
	// Random marks a field that has another value each time the chart is rendered.
	Random Noise = "random values"
	// Checksum marks an annotation that restarts a workload's pods when their configuration changes.
	Checksum Noise = "checksums"
	// ChartLabel marks a label that repeats the version of the chart or of its application.
	ChartLabel Noise = "chart labels"
)

// Unknown stands for a value that cannot be known before the rollout, such as one that SOPS has encrypted.
const Unknown = "[unknown]"

// Object is the change to one object.
type Object struct {
	// Action says what happens to it.
	Action Action `json:"action"`
	// Kind, Namespace and Name identify it. Namespace is empty for a cluster-scoped object.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// HelmRelease is the NAMESPACE/NAME of the release whose chart renders it, if there is one.
	HelmRelease string `json:"helmRelease,omitempty"`
	// Reason explains a deletion or a recreation that is not simply the removal of a manifest.
	Reason string `json:"reason,omitempty"`
	// DeletesData says that volumes or custom resources are deleted with it.
	DeletesData bool `json:"deletesData,omitempty"`
	// Noise is set if the whole object is set apart.
	Noise Noise `json:"noise,omitempty"`
	// Fields are those that change, ordered by path. A created or deleted object has none.
	Fields []Field `json:"fields,omitempty"`
	// Images are the container images that it starts to use.
	Images []Version `json:"images,omitempty"`
	// Chart is set for a HelmRelease whose chart is new, or has a new version.
	Chart *Version `json:"chart,omitempty"`
}

// Field is the change to one field of an object.
type Field struct {
	// Path has a list item's name, or else its position, in brackets: spec.containers[web].args[0].
	Path string `json:"path"`
	// Before and After are the values as JSON, or [secret], or Unknown. Each is empty if the field is absent.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Diff replaces Before and After for a text of several lines. It holds the lines of a unified diff.
	Diff []string `json:"diff,omitempty"`
	// Reordered says that the field is a list whose items change their order.
	Reordered bool `json:"reordered,omitempty"`
	// Noise is set if the field is set apart.
	Noise Noise `json:"noise,omitempty"`
}

// Version is an image or a chart that moves to another version.
type Version struct {
	// Name is the image's repository, or the chart's name.
	Name string `json:"name"`
	// From is empty if the image or the chart is new.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

// String returns the version's move, as in "podinfo 6.1.0 -> 6.2.0".
func (v Version) String() string {
	if v.From == "" {
		return v.Name + " " + v.To + " (new)"
	}
	return v.Name + " " + v.From + " -> " + v.To
}

// Name identifies an object in a cluster, as "Kind namespace/name" or "Kind name".
func Name(kind, namespace, name string) string {
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

// Named returns a change to the object with a Name.
func Named(action Action, name string) Object {
	kind, qualified, _ := strings.Cut(name, " ")
	namespace, shortName, isNamespaced := strings.Cut(qualified, "/")
	if !isNamespaced {
		return Object{Action: action, Kind: kind, Name: qualified}
	}
	return Object{Action: action, Kind: kind, Namespace: namespace, Name: shortName}
}

// String returns the object's Name.
func (o Object) String() string { return Name(o.Kind, o.Namespace, o.Name) }

// IsNoise reports whether all of the object's change is set apart.
func (o Object) IsNoise() bool {
	if o.Noise != "" {
		return true
	}
	for _, f := range o.Fields {
		if f.Noise == "" {
			return false
		}
	}
	return o.Action == Update && len(o.Fields) > 0
}

// MapText passes every text of the change that may come from a manifest through a function.
func (o *Object) MapText(convert func(string) string) {
	texts := []*string{&o.Namespace, &o.Name, &o.HelmRelease, &o.Reason}
	for i := range o.Fields {
		f := &o.Fields[i]
		texts = append(texts, &f.Path, &f.Before, &f.After)
		for n := range f.Diff {
			texts = append(texts, &f.Diff[n])
		}
	}
	for i := range o.Images {
		texts = append(texts, &o.Images[i].Name, &o.Images[i].From, &o.Images[i].To)
	}
	if o.Chart != nil {
		texts = append(texts, &o.Chart.Name, &o.Chart.From, &o.Chart.To)
	}
	for _, text := range texts {
		if *text != "" {
			*text = convert(*text)
		}
	}
}
