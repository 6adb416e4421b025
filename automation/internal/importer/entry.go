package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// entry accumulates a cluster's keys, with the notes and problems that are found along the way.
type entry struct {
	// install is nil if the input does not say how Flux is installed.
	install  *flux.InstallArgs
	syncs    map[string]settings
	notes    notes
	problems problem.List
}

// fail records something that the keys cannot express.
func (e *entry) fail(format string, args ...any) { e.problems.Add(nil, format, args...) }

func (e *entry) keys() settings {
	keys := settings{}
	if e.install != nil {
		keys["flux"] = yamlfile.Encode(*e.install)
	}
	if len(e.syncs) > 0 {
		keys["syncs"] = e.syncs
	}
	return keys
}

// print returns the keys as YAML. It fails if problems were found, or if a fleet file would reject the keys.
func (e *entry) print() (string, error) {
	if len(e.problems) > 0 {
		return "", e.problems
	}
	if len(e.syncs) > 0 {
		e.notes.add("follow: true keeps a source on its branch. To let runs pin it, give the sync credentials of its own and remove that key.")
	}
	text, err := e.notes.print(e.keys())
	if err != nil {
		return "", err
	}
	var node yaml.Node
	err = yaml.Unmarshal([]byte(text), &node)
	if err != nil {
		return "", fmt.Errorf("reading the entry back: %w", err)
	}
	var cluster stacks.Cluster
	err = cluster.UnmarshalYAML(node.Content[0])
	if err == nil {
		cluster.Kubernetes = &stacks.Kubernetes{}
		err = cluster.Validate("cluster")
	}
	e.problems.Include(nil, err)
	for i := range e.problems {
		e.problems[i].Line = 0 // it is a line of the entry, which is not shown
	}
	return text, e.problems.Err()
}

var variable = regexp.MustCompile(`\$\{[^}\n]*\}`)

// rejectVariables reports each ${name} in the keys. Flux has been substituting those, but a rollout would not.
func (e *entry) rejectVariables(by *object) {
	text, _ := notes(nil).print(e.keys()) // entry.print reports this error later
	found := variable.FindAllString(text, -1)
	slices.Sort(found)
	if len(found) > 0 {
		e.fail("%s substitutes %s in Flux's own manifests, which a rollout does not do; replace the variables with their values in a copy, and import the copy",
			manifest.Name(by), strings.Join(slices.Compact(found), ", "))
	}
}
