// Package statusview writes, as text, where each wave is and what an approval would ship. Whatever came from a source
// goes through redact.Line, and never begins a line, so that neither a terminal nor a CI runner acts on it.
package statusview

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// The most characters of each kind of text that are shown. JSON has more.
const (
	maxSubjectLength = 72
	maxAuthorLength  = 24
	maxCellLength    = 120
	maxLineLength    = 600
)

// maxNames is how many clusters are named before the rest are only counted.
const maxNames = 3

// none fills a cell that has no value.
const none = "-"

// table collects rows, and aligns their columns.
type table struct{ rows []string }

// add adds a row. An empty cell gets a dash, so that every row has every column.
func (t *table) add(cells ...string) {
	for n, cell := range cells {
		cells[n] = cmp.Or(redact.Line(cell, maxCellLength), none)
	}
	t.rows = append(t.rows, strings.Join(cells, "\t"))
}

func (t *table) write(w io.Writer, indent string) {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range t.rows {
		fmt.Fprintln(aligned, indent+row)
	}
	_ = aligned.Flush() // as with each Fprintln, the owner of w finds out if it is broken
}

// writeLine writes one line after an indentation.
func writeLine(w io.Writer, indent, format string, args ...any) {
	fmt.Fprintln(w, indent+redact.Line(fmt.Sprintf(format, args...), maxLineLength))
}

// commitCells returns the revision, the age, the author and the subject of a commit.
func commitCells(c rollout.Commit, now time.Time) (revision, age, author, subject string) {
	return short(c.Revision), ageOf(c.Time, now), redact.Line(c.Author, maxAuthorLength), redact.Line(c.Subject, maxSubjectLength)
}

// short abbreviates a commit or a digest, and leaves a version as it is.
func short(revision string) string {
	if strings.Contains(revision, ".") {
		return redact.Line(revision, maxLineLength)
	}
	return shortHash(revision)
}

func shortHash(revision string) string {
	return fmt.Sprintf("%.8s", redact.Printable(strings.TrimPrefix(revision, "sha256:")))
}

// ageOf returns the time since something in its largest unit, as in "3h" or "12d". It is empty for the zero time.
func ageOf(at, now time.Time) string {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	switch age := now.Sub(at); {
	case at.IsZero():
		return ""
	case age < -time.Minute: // the committer's clock was wrong
		return "future"
	case age < time.Minute:
		return "<1m"
	case age < time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age < 2*year:
		return fmt.Sprintf("%dd", age/day)
	default:
		return fmt.Sprintf("%dy", age/year)
	}
}

// names lists the first of some names, and counts the rest.
func names(all []string) string { return plural.List(all, maxNames) }
