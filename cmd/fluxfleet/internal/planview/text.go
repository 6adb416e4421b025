package planview

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const (
	bold   = "\x1b[1m"
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	reset  = "\x1b[0m"
)

// Text writes plain text.
type Text struct {
	Out io.Writer
	// Color adds a terminal's colours.
	Color bool
}

// Plan writes the summary and then each wave. It gives only the number of failed pre-checks, because the command's
// error lists them.
func (t Text) Plan(plan *rollout.Plan) {
	fmt.Fprintf(t.Out, "%s\n\n", t.styled(bold, headline(plan.Summary)))
	for _, s := range append(runSections(plan), sections(plan.Summary)...) {
		fmt.Fprintln(t.Out, t.line(s.title+":"))
		for _, line := range s.lines {
			fmt.Fprintln(t.Out, "  "+t.line(line))
		}
		fmt.Fprintln(t.Out)
	}
	for _, wave := range plan.Waves {
		fmt.Fprintf(t.Out, "%s\n\n", t.styled(bold, waveTitle(wave)))
		for _, group := range groupsOf(wave) {
			t.Diff(strings.Join(group.Clusters, ", "), cmp.Or(group.Diff, "no changes"))
		}
	}
}

// Diff writes the lines of a diff under a title.
func (t Text) Diff(title, diff string) {
	fmt.Fprintf(t.Out, "  %s\n", t.styled(bold, redact.PrintableLine(title)))
	for line := range strings.SplitSeq(redact.Printable(diff), "\n") {
		fmt.Fprintln(t.Out, "    "+t.line(line))
	}
	fmt.Fprintln(t.Out)
}

// line colours a line by its symbol.
func (t Text) line(line string) string {
	trimmed := strings.TrimLeft(line, " ")
	switch {
	case strings.HasSuffix(strings.TrimSuffix(trimmed, ":"), change.DataWarning), strings.HasPrefix(trimmed, "! "):
		return t.styled(bold+red, line)
	case strings.HasPrefix(trimmed, "-"):
		return t.styled(red, line)
	case strings.HasPrefix(trimmed, "+"):
		return t.styled(green, line)
	case strings.HasPrefix(trimmed, "~ "):
		return t.styled(yellow, line)
	default:
		return line
	}
}

func (t Text) styled(style, text string) string {
	if !t.Color {
		return text
	}
	return style + text + reset
}
