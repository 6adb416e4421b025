package markers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// path leads from the root of an object to one of its fields.
type path []step

// step is a map key, a list index or, if selects is set, a selector for the list item whose key has a given value.
type step struct {
	key     string
	selects bool
	value   string
}

// to returns the path of some keys below p.
func (p path) to(keys ...string) path {
	p = slices.Clip(p)
	for _, key := range keys {
		p = append(p, step{key: key})
	}
	return p
}

const (
	quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`
	bare   = `[^.\[\]"'=\s]+`
)

var (
	// A dot before a bracket is how kyaml-a2c writes it.
	nextStep = regexp.MustCompile(`(?s)^(?:\.(` + quoted + `|` + bare + `)|\.?\[(` + quoted + `|` + bare + `)(?:=(` + quoted + `|[^\[\]"']+))?\])`)
	escape   = regexp.MustCompile(`(?s)\\(.)`)
	bareWord = regexp.MustCompile(`^[\w-]+$`)
	index    = regexp.MustCompile(`^[0-9]+$`)
)

func parsePath(text string) (path, error) {
	var p path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		parts := nextStep.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf(`%.200q is not a path (syntax error at %.20q); write one such as spec.containers[name=app].image, images[0].newTag or data["app.image"]`, text, rest)
		}
		if len(p) == maxDepth {
			return nil, fmt.Errorf("a path has more than %d steps; shorten it", maxDepth)
		}
		p = append(p, step{key: unquote(parts[1] + parts[2]), selects: parts[3] != "", value: unquote(parts[3])})
		rest = rest[len(parts[0]):]
	}
	return p, nil
}

func unquote(word string) string {
	if !strings.HasPrefix(word, `"`) && !strings.HasPrefix(word, "'") {
		return word
	}
	return escape.ReplaceAllString(word[1:len(word)-1], "$1")
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	return `"` + escaper.Replace(word) + `"`
}

func (p path) String() string {
	var text strings.Builder
	for _, s := range p {
		switch {
		case s.selects:
			text.WriteString("[" + quote(s.key) + "=" + quote(s.value) + "]")
		case index.MatchString(s.key) || !bareWord.MatchString(s.key):
			text.WriteString("[" + quote(s.key) + "]")
		default:
			text.WriteString("." + s.key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}
