// Package yamlfile reads hand-written YAML. It keeps each scalar as it was written, merges layers of settings,
// and decodes into Go structs while collecting every error with its line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Limits on a document. MaxBytes applies to the file, and the others apply after aliases are expanded.
const (
	MaxBytes = 16 << 20
	MaxDepth = 64
	MaxNodes = 5_000_000
	// MaxExpandedBytes limits the total size of all keys and values.
	MaxExpandedBytes = 64 << 20
)

// Parse reads one YAML document into a tree without aliases or merge keys. An anchored node is
// shared between its uses, so the tree must not be changed in place.
func Parse(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document, next yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return NewMap(), nil
	}
	if err != nil {
		return nil, syntaxProblem(err)
	}
	err = decoder.Decode(&next)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxProblem(err)
	}
	if err == nil && !IsNull(next.Content[0]) {
		return nil, problem.List{{Line: next.Line, Message: "a second document starts here; put everything in one YAML document"}}
	}
	e := expander{done: map[*yaml.Node]expansion{}}
	root := e.expand(document.Content[0], 0)
	return root.node, e.problems.Err()
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// syntaxProblem converts the YAML parser's error, which has the line only in its text, to a problem.List.
func syntaxProblem(err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return problem.Errorf("%v", err)
	}
	line, _ := strconv.Atoi(parts[1])
	return problem.List{{
		Line:    max(line, 1),
		Message: "not valid YAML: " + parts[2] + "; indent with plain spaces, not tabs or non-breaking spaces, and quote strings that contain YAML punctuation",
	}}
}

// expansion is a node with its aliases expanded, and its node count, total bytes and height.
type expansion struct {
	node                *yaml.Node
	size, bytes, height int
}

// expander expands aliases and merge keys. It visits each node once, so it can measure an alias bomb without
// building it.
type expander struct {
	done     map[*yaml.Node]expansion
	problems problem.List
	aborted  bool
}

func (e *expander) expand(n *yaml.Node, depth int) expansion {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	result, seen := e.done[n]
	if !seen {
		result = expansion{node: n, size: 1, bytes: len(n.Value)}
	}
	if depth+result.height > MaxDepth {
		e.abort(n, "nested more than %d levels deep; flatten it, and check that no anchor contains an alias of itself", MaxDepth)
	}
	if seen || e.aborted || n.Kind == yaml.ScalarNode {
		return result
	}

	expanded := *n
	expanded.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		c := e.expand(child, depth+1)
		expanded.Content[i] = c.node
		result.size += c.size
		result.bytes += c.bytes
		result.height = max(result.height, c.height+1)
	}
	if result.size > MaxNodes {
		e.abort(n, "expands to more than %d items; use fewer aliases", MaxNodes)
	}
	if result.bytes > MaxExpandedBytes {
		e.abort(n, tooManyBytesFormat, MaxExpandedBytes>>20)
	}
	if n.Kind == yaml.MappingNode && !e.aborted {
		expanded.Content = e.mergeKeys(&expanded)
	}
	result.node = &expanded
	e.done[n] = result
	return result
}

// mergeKeys applies the "<<" merge keys. A map's own keys take precedence, followed by the merged maps in order.
func (e *expander) mergeKeys(m *yaml.Node) []*yaml.Node {
	var content, merged []*yaml.Node
	lines := map[string]int{}
	for key, value := range Pairs(m) {
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			e.report(key, "a key must be text; quote a value that begins with { or [")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			e.report(key, "%q is already given on line %d; keep one", key.Value, first)
		default:
			lines[key.Value] = key.Line
			content = append(content, key, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			e.report(source, "only a map can be merged with <<")
		}
		for key, value := range Pairs(source) {
			if _, taken := lines[key.Value]; !taken {
				lines[key.Value] = key.Line
				content = append(content, key, value)
			}
		}
	}
	return content
}

func (e *expander) report(n *yaml.Node, format string, args ...any) {
	e.problems = append(e.problems, problem.Problem{Line: n.Line, Message: fmt.Sprintf(format, args...)})
}

func (e *expander) abort(n *yaml.Node, format string, args ...any) {
	if !e.aborted {
		e.report(n, format, args...)
	}
	e.aborted = true
}
