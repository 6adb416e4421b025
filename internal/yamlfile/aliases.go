package yamlfile

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const tooManyBytes = "expands to more than %d MiB of text; use fewer aliases, or put the shared setting in one place"

// CheckAliases fails if aliases add more than MaxExpandedBytes to a stream of documents. Call it before a
// library parses a user's YAML: those limit the number of aliases, but not their size. It reports no
// other mistake.
func CheckAliases(data []byte) error {
	if !bytes.Contains(data, []byte("&")) { // without an anchor there is no alias
		return nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	m := aliasMeter{sizes: map[*yaml.Node]int{}}
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return nil //nolint:nilerr // the end, or a mistake that the real parser reports in its own words
		}
		m.measure(&document)
		if m.added > MaxExpandedBytes {
			return problem.List{{Line: document.Line, Message: fmt.Sprintf(tooManyBytes, MaxExpandedBytes>>20)}}
		}
	}
}

// aliasMeter adds up what aliases stand for, without expanding them.
type aliasMeter struct {
	// sizes are those of the anchored nodes, in bytes.
	sizes map[*yaml.Node]int
	added int
}

// measure returns a node's expanded size, up to just over the limit.
func (m *aliasMeter) measure(n *yaml.Node) int {
	const overLimit = MaxExpandedBytes + 1
	if n.Kind == yaml.AliasNode {
		size, measured := m.sizes[n.Alias]
		if !measured { // the anchor contains itself
			size = overLimit
		}
		m.added = min(m.added+size, overLimit)
		return size
	}
	size := len(n.Value) + len(", ")
	for _, child := range n.Content {
		size = min(size+m.measure(child), overLimit)
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size
}
