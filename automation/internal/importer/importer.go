// Package importer generates the fleet-file entry for an existing Flux installation, and detects which
// tool installed it. Its sub-packages read the input, work on manifests, derive patches and convert ARM's
// resources.
package importer

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
)

type (
	object = manifest.Object
	// settings is a map in a manifest or in the fleet file.
	settings = map[string]any
)

// notes are what the user must check or do before using the entry.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// print returns the entry as YAML, with the notes as comments above it.
func (n notes) print(entry any) (string, error) {
	var text strings.Builder
	for _, note := range n {
		text.WriteString("# " + strings.Join(strings.Fields(note), " ") + "\n")
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(entry)
	return text.String(), err
}
