package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	indent = "    "
	// maxNoiseNames is how many objects a line about noise names. For more, it gives their number.
	maxNoiseNames = 3
)

// DataWarning ends the line of an object whose deletion loses data.
const DataWarning = "DELETES DATA"

var symbols = map[Action]string{Create: "+", Update: "~", Delete: "-", Recreate: "-/+"}

// Lines returns the text of a diff. The objects that a chart renders are indented under their HelmRelease.
func Lines(objects []Object) []string {
	rendered := map[string][]Object{}
	for _, o := range objects {
		if o.HelmRelease != "" {
			release := "HelmRelease " + o.HelmRelease
			rendered[release] = append(rendered[release], o)
		}
	}
	var lines []string
	for _, o := range objects {
		if o.HelmRelease == "" {
			lines = append(lines, o.lines()...)
			lines = append(lines, renderedLines(rendered[o.String()])...)
			delete(rendered, o.String())
		}
	}
	// These releases keep their spec, but get new values or a new chart.
	for _, o := range objects {
		release := "HelmRelease " + o.HelmRelease
		if len(rendered[release]) > 0 {
			lines = append(lines, symbols[Update]+" "+release)
			lines = append(lines, renderedLines(rendered[release])...)
			delete(rendered, release)
		}
	}
	return lines
}

// Headline returns the first line of the object's diff.
func (o Object) Headline() string {
	line := symbols[o.Action] + " " + o.String()
	if o.Reason != "" {
		line += " (" + o.Reason + ")"
	}
	if o.DeletesData {
		line += ": " + DataWarning
	}
	return line
}

func (o Object) lines() []string {
	lines := []string{o.Headline()}
	if o.Chart != nil {
		lines = append(lines, indent+"chart: "+o.Chart.String())
	}
	for _, f := range o.Fields {
		if f.Noise == "" {
			lines = append(lines, indented(f.lines())...)
		}
	}
	return lines
}

func (f Field) lines() []string {
	const absent = "(none)"
	switch {
	case f.Reordered:
		return []string{f.Path + ": its items change their order"}
	case len(f.Diff) > 0:
		return append([]string{f.Path + ":"}, indented(f.Diff)...)
	default:
		return []string{f.Path + ": " + cmp.Or(f.Before, absent) + " -> " + cmp.Or(f.After, absent)}
	}
}

// renderedLines returns the diff of one release's objects, followed by a line for each kind of noise.
func renderedLines(objects []Object) []string {
	var lines []string
	noisy := map[Noise][]string{}
	for _, o := range objects {
		if !o.IsNoise() {
			lines = append(lines, o.lines()...)
		}
		if o.Noise != "" {
			noisy[o.Noise] = append(noisy[o.Noise], o.String())
			continue
		}
		for _, f := range o.Fields {
			noisy[f.Noise] = append(noisy[f.Noise], o.String())
		}
	}
	for _, noise := range []Noise{Checksum, Random, ChartLabel, Hook} {
		names := slices.Compact(noisy[noise])
		switch {
		case len(names) > maxNoiseNames:
			lines = append(lines, fmt.Sprintf("# set apart, %s: %d objects", noise, len(names)))
		case len(names) > 0:
			lines = append(lines, fmt.Sprintf("# set apart, %s: %s", noise, strings.Join(names, ", ")))
		}
	}
	return indented(lines)
}

func indented(lines []string) []string {
	var all []string
	for _, line := range lines {
		all = append(all, indent+line)
	}
	return all
}
