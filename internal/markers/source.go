package markers

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// unicodeBreaks are the non-ASCII characters that the YAML parser also treats as line breaks.
	unicodeBreaks = "\u0085\u2028\u2029"
	breaks        = "\r\n" + unicodeBreaks
	spaces        = " \t" + breaks
)

// source locates nodes in the text that they were parsed from. The parser gives only the position where each
// begins.
type source struct {
	text string
	// starts holds the offset of each line.
	starts []int
}

func newSource(text string) source {
	s := source{text, []int{0}}
	for i, r := range text {
		isLoneCR := r == '\r' && !strings.HasPrefix(text[i:], "\r\n")
		isUnicodeBreak := r >= utf8.RuneSelf && strings.ContainsRune(unicodeBreaks, r)
		if r == '\n' || isLoneCR || isUnicodeBreak {
			s.starts = append(s.starts, i+utf8.RuneLen(r))
		}
	}
	return s
}

// lineStart returns the offset of a line. Lines are numbered from 1.
func (s source) lineStart(line int) int {
	if line > len(s.starts) {
		return len(s.text)
	}
	return s.starts[line-1]
}

// upTo returns the offset of the next occurrence of any of the characters, or the end of the text.
func (s source) upTo(offset int, characters string) int {
	if i := strings.IndexAny(s.text[offset:], characters); i >= 0 {
		return offset + i
	}
	return len(s.text)
}

// past skips any run of the characters, and returns the offset after it.
func (s source) past(offset int, characters string) int {
	return len(s.text) - len(strings.TrimLeft(s.text[offset:], characters))
}

// pastComments is like past, but also skips comments.
func (s source) pastComments(offset int, characters string) int {
	for offset = s.past(offset, characters); s.has(offset, "#"); {
		offset = s.past(s.upTo(offset, breaks), characters)
	}
	return offset
}

func (s source) has(offset int, prefix string) bool {
	return strings.HasPrefix(s.text[offset:], prefix)
}

// start returns the offset of a node, with its anchor and tag.
func (s source) start(n *yaml.Node) int {
	offset := s.lineStart(n.Line)
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

// content returns the offset at which a node's value begins, and the offset at which its anchor and tag end.
func (s source) content(n *yaml.Node) (offset, propertiesEnd int) {
	offset = s.start(n)
	propertiesEnd = offset
	for _, has := range []bool{n.Anchor != "", n.Style&yaml.TaggedStyle != 0} {
		if has {
			propertiesEnd = s.upTo(offset, spaces+",[]{}")
			offset = s.pastComments(propertiesEnd, spaces)
		}
	}
	return offset, propertiesEnd
}

// end returns the offset after a node.
func (s source) end(n *yaml.Node) int {
	offset, propertiesEnd := s.content(n)
	switch {
	case n.Kind == yaml.AliasNode:
		return offset + len("*") + len(n.Value)
	case n.Kind != yaml.ScalarNode:
		return s.collectionEnd(n, offset)
	case n.Style&quotedStyles != 0:
		return s.quotedEnd(offset)
	case n.Style&blockStyles != 0:
		offset = s.upTo(offset, breaks)
	case n.Value == "":
		return propertiesEnd
	}
	// Without quotes there are no escapes, so text and value differ only in white space.
	for word := range strings.FieldsFuncSeq(n.Value, func(r rune) bool { return strings.ContainsRune(spaces, r) }) {
		offset = min(s.past(offset, spaces)+len(word), len(s.text))
	}
	return offset
}

func (s source) collectionEnd(n *yaml.Node, offset int) int {
	end := offset + 1
	if len(n.Content) > 0 {
		end = s.end(n.Content[len(n.Content)-1])
	}
	// The map in [a: b] has no braces.
	if n.Style&yaml.FlowStyle != 0 && (n.Kind == yaml.SequenceNode || s.has(offset, "{")) {
		end = s.pastComments(end, spaces+",:") + 1
	}
	return min(end, len(s.text))
}

func (s source) quotedEnd(offset int) int {
	quote := s.text[offset]
	for offset++; offset < len(s.text); offset++ {
		if quote == '"' && s.has(offset, `\`) || quote == '\'' && s.has(offset, "''") {
			offset++
		} else if s.text[offset] == quote {
			return offset + 1
		}
	}
	return len(s.text)
}
