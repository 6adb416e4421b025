package yamlfile

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const tooManyBytesFormat = "expands to more than %d MiB of text; use fewer aliases, or put the shared setting in one place"

// CheckAliases fails if aliases add more than MaxExpandedBytes to a stream of documents. Call it before passing a
// user's YAML to a library, because the YAML libraries limit the number of aliases but not their size. It reports
// no other kind of error.
func CheckAliases(data []byte) error {
	if !bytes.Contains(data, []byte("&")) { // without an anchor there is no alias
		return nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	counter := aliasCounter{sizes: map[*yaml.Node]int{}}
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return nil //nolint:nilerr // end of input, or a syntax error that the caller's parser will report
		}
		counter.measure(&document)
		if counter.added > MaxExpandedBytes {
			return problem.List{{Line: document.Line, Message: fmt.Sprintf(tooManyBytesFormat, MaxExpandedBytes>>20)}}
		}
	}
}

// aliasCounter adds up the sizes of the nodes that aliases refer to, without expanding them.
type aliasCounter struct {
	// sizes holds the expanded size of each anchored node, in bytes.
	sizes map[*yaml.Node]int
	added int
}

// measure returns a node's expanded size in bytes, capped at one more than the limit.
func (counter *aliasCounter) measure(n *yaml.Node) int {
	const overLimit = MaxExpandedBytes + 1
	if n.Kind == yaml.AliasNode {
		size, measured := counter.sizes[n.Alias]
		if !measured { // the anchor contains itself
			size = overLimit
		}
		counter.added = min(counter.added+size, overLimit)
		return size
	}
	size := len(n.Value) + len(", ")
	for _, child := range n.Content {
		size = min(size+counter.measure(child), overLimit)
	}
	if n.Anchor != "" {
		counter.sizes[n] = size
	}
	return size
}
