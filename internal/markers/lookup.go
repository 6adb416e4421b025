package markers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// find returns the value at a path. It fails unless that is a single-line scalar, which Flux can replace.
func (p path) find(root *yaml.Node) (*yaml.Node, error) {
	n := root
	for i, s := range p {
		switch matches := s.match(n); len(matches) {
		case 0:
			return nil, fmt.Errorf("%s matches nothing; the closest existing path is %s%s", p, cmp.Or(p[:i].String(), "the object's root"), s.alternatives(n))
		case 1:
			n = resolve(matches[0].value)
		default:
			return nil, fmt.Errorf("%s matches %d entries; keep one, or choose an item by its index", p[:i+1], len(matches))
		}
	}
	var err error
	switch {
	case n.Kind != yaml.ScalarNode:
		err = fmt.Errorf("is a map or a list, not a single value%s", step{key: "image"}.alternatives(n))
	case n.ShortTag() == "!!null":
		err = errors.New(`has no value; give it one, or "" for Flux to fill in`)
	case strings.Contains(n.Value, "\n"):
		err = errors.New("is a multi-line string, all of which Flux would replace; mark a field that contains only the image")
	default:
		return n, nil
	}
	return nil, fmt.Errorf("%s %w", p, err)
}

// editableField returns the field at a path that find accepts, ready to be marked. Flux does not follow aliases,
// and a marker on the anchor would change other fields too. So a value that the path reaches through an alias or a
// merge key is first replaced by a copy.
func (p path) editableField(root *yaml.Node) (f field) {
	n := root
	for _, s := range p {
		f = s.match(n)[0]
		switch {
		case f.parent != n: // the field comes from a merge key
			f = field{n, &yaml.Node{Kind: yaml.ScalarNode, Tag: f.key.Tag, Style: f.key.Style, Value: f.key.Value}, expandedCopy(f.value)}
			n.Content = append(n.Content, f.key, f.value)
		case f.value.Kind == yaml.AliasNode:
			*f.value = *expandedCopy(f.value)
		}
		n = f.value
	}
	return f
}

// match returns the fields or items of n that the step selects.
func (s step) match(n *yaml.Node) (matches []field) {
	position, err := strconv.Atoi(s.key)
	for i, item := range items(n) {
		matchesSelector := s.selects && textAt(item, s.key) == s.value
		matchesIndex := !s.selects && err == nil && i == position
		if matchesSelector || matchesIndex {
			matches = append(matches, field{parent: n, value: item})
		}
	}
	if f := entry(n, s.key); !s.selects && f.value != nil {
		for pair := range slices.Chunk(f.parent.Content, 2) {
			if pair[0].Value == s.key {
				matches = append(matches, field{f.parent, pair[0], pair[1]})
			}
		}
	}
	return matches
}

// maxAlternatives bounds the time that a suggestion takes.
const maxAlternatives = 500

// alternatives returns the end of an error message, which suggests the steps that are valid below n in place of s.
func (s step) alternatives(n *yaml.Node) string {
	if len(n.Content) > maxAlternatives {
		return ", which has too many entries to list"
	}
	var steps []string
	for i, item := range items(n) {
		steps = append(steps, path{stepTo(item, i)}.String())
	}
	for _, f := range entries(n) {
		steps = append(steps, path{{key: f.key.Value}}.String())
	}
	steps = slices.Compact(steps)
	if len(steps) == 0 {
		return ", which has no entries"
	}
	return "; for the next step, " + strings.ReplaceAll(problem.Suggest(path{s}.String(), steps), `\"`, `'`)
}
