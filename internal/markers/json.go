package markers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseJSON parses a text that consists of one or more JSON objects or arrays, and returns false for any other
// text. The YAML parser is not used, because it rejects some of JSON's escape sequences.
func parseJSON(text string) (values []*yaml.Node, isJSON bool) {
	trimmed := strings.TrimSpace(text)
	looksLikeJSON := strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")
	if !looksLikeJSON || !utf8.ValidString(text) {
		return nil, false
	}
	text = strings.TrimSuffix(strings.TrimRight(text, "\r\n"), "\n...") // `jsonnet -y` ends its output with this
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line := 1
	var counted int64 // the offset up to which lines have been counted
	// Stop reading once the nesting is too deep. The caller's limits check then rejects the result.
	for len(open) <= maxDepth+2 {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(open) == 1 {
			break
		}
		if err != nil {
			return nil, false
		}
		line += strings.Count(text[counted:decoder.InputOffset()], "\n")
		counted = decoder.InputOffset()
		n := nodeOf(token)
		if n == nil {
			open = open[:len(open)-1]
			continue
		}
		n.Line = line
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			open = append(open, n)
		}
	}
	return open[0].Content, true
}

// nodeOf returns the node that a token begins, or nil for a token that ends one.
func nodeOf(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case json.Delim('}'), json.Delim(']'):
		return nil
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	text, isString := token.(string)
	if !isString {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// The encoder, which Flux uses too, corrupts a block scalar that begins with whitespace or has Unicode line breaks.
	garbled := strings.Contains(text, "\n") && strings.TrimLeft(text, " \t\n") != text || strings.ContainsAny(text, unicodeBreaks)
	if garbled || nonStringInYAML11.MatchString(text) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
