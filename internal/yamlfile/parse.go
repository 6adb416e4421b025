// Package yamlfile reads YAML that people write: it keeps each scalar as typed, lays documents
// over one another, and fills Go structs while collecting every mistake with its line.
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

// Limits on a document. All but the first hold after aliases are expanded.
const (
	MaxBytes = 16 << 20
	MaxDepth = 64
	MaxNodes = 5_000_000
	// MaxExpandedBytes is the most that the text of all keys and values may add up to.
	MaxExpandedBytes = 64 << 20
)

// Parse reads one YAML document into a tree without aliases or merge keys. An anchored node is
// shared between its uses, so the tree must not be changed in place.
func Parse(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document, next yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return NewMap(), nil
	} else if err != nil {
		return nil, syntaxProblem(err)
	}
	if err := decoder.Decode(&next); err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxProblem(err)
	} else if err == nil && !IsNull(next.Content[0]) {
		return nil, problem.List{{Line: next.Line, Message: "a second document starts here; keep everything in one"}}
	}
	e := expander{done: map[*yaml.Node]expansion{}}
	root := e.expand(document.Content[0], 0)
	return root.node, e.problems.Err()
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

func syntaxProblem(err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return problem.Errorf("%v", err)
	}
	line, _ := strconv.Atoi(parts[1])
	return problem.List{{
		Line:    max(line, 1),
		Message: "not valid YAML: " + parts[2] + "; indent with plain spaces, not tabs or no-break ones, and quote text that holds YAML's punctuation",
	}}
}

type expansion struct {
	node                *yaml.Node
	size, bytes, height int
}

// expander visits each node once, so an alias bomb is measured without being built.
type expander struct {
	done     map[*yaml.Node]expansion
	problems problem.List
	gaveUp   bool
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
		e.giveUp(n, "nested more than %d levels deep; flatten it, and let no anchor contain itself", MaxDepth)
	}
	if seen || e.gaveUp || n.Kind == yaml.ScalarNode {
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
		e.giveUp(n, "expands to more than %d items; use fewer aliases", MaxNodes)
	}
	if result.bytes > MaxExpandedBytes {
		e.giveUp(n, tooManyBytes, MaxExpandedBytes>>20)
	}
	if n.Kind == yaml.MappingNode && !e.gaveUp {
		expanded.Content = e.mergeKeys(&expanded)
	}
	result.node = &expanded
	e.done[n] = result
	return result
}

// mergeKeys applies "<<": a map's own keys win, then those of the earlier merged maps.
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

func (e *expander) giveUp(n *yaml.Node, format string, args ...any) {
	if !e.gaveUp {
		e.report(n, format, args...)
	}
	e.gaveUp = true
}
