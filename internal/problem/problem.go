// Package problem collects the errors in a user's input, so that all of them are reported at once, each with
// its file, line and setting.
package problem

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// ErrInvalid is what errors.Is matches for every List. It marks an error in the user's input.
var ErrInvalid = errors.New("bad input")

// Path is the chain of keys and list indexes that leads to a setting.
type Path []string

// To returns the path of a setting below p.
func (p Path) To(keys ...string) Path { return slices.Concat(p, keys) }

// String joins the keys with dots.
func (p Path) String() string { return strings.Join(p, ".") }

// Problem is one error in the input, with its location.
type Problem struct {
	File    string // empty when the input is not a file
	Line    int    // zero when unknown
	Path    Path
	Message string // the cause, followed by the remedy
}

// String formats the problem as FILE:LINE: PATH: MESSAGE, without the parts that are unknown.
func (p Problem) String() string {
	var location []string
	switch {
	case p.File != "" && p.Line > 0:
		location = append(location, fmt.Sprintf("%s:%d", p.File, p.Line))
	case p.File != "":
		location = append(location, p.File)
	}
	if len(p.Path) > 0 {
		location = append(location, p.Path.String())
	}
	return strings.Join(append(location, p.Message), ": ")
}

// List is an error that holds several problems. It prints one per line.
type List []Problem

// Errorf returns a List of one problem that has no location.
func Errorf(format string, args ...any) error {
	return List{{Message: fmt.Sprintf(format, args...)}}
}

// Add records a problem at a path.
func (l *List) Add(at Path, format string, args ...any) {
	*l = append(*l, Problem{Path: at, Message: fmt.Sprintf(format, args...)})
}

// Include records err at a path, unless err is nil. If err is a List, each of its problems is recorded, with the
// given path as a prefix of its own.
func (l *List) Include(at Path, err error) {
	var inner List
	switch {
	case errors.As(err, &inner):
		for _, p := range inner {
			p.Path = at.To(p.Path...)
			*l = append(*l, p)
		}
	case err != nil:
		l.Add(at, "%v", err)
	}
}

// Map returns a copy of the list in which change has been applied to each message.
func (l List) Map(change func(string) string) List {
	changed := slices.Clone(l)
	for i := range changed {
		changed[i].Message = change(changed[i].Message)
	}
	return changed
}

// Distinct returns a copy of the list without repeated problems, in the order of their first occurrence.
func (l List) Distinct() List {
	var distinct List
	seen := map[string]bool{}
	for _, p := range l {
		text := p.String()
		if !seen[text] {
			seen[text] = true
			distinct = append(distinct, p)
		}
	}
	return distinct
}

// Err returns the list as an error, or nil when it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Is makes errors.Is(err, ErrInvalid) true.
func (l List) Is(target error) bool { return target == ErrInvalid }

// Suggest returns the remedy for a name that is not among the known ones. If a known name is close enough for the
// difference to be a typo, it suggests that name. Otherwise it lists the valid names or, if there are many, gives
// the closest.
func Suggest(name string, known []string) string {
	const maxListed = 12
	if len(known) == 0 {
		return "there are none"
	}
	known = slices.Sorted(slices.Values(known))
	distance := func(s string) int {
		return levenshtein.Distance(strings.ToLower(name), strings.ToLower(s), nil)
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(name)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(known) > maxListed {
		return fmt.Sprintf("the closest of the %d valid names is %q", len(known), nearest)
	}
	return "use one of " + strings.Join(known, ", ")
}
