package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// Terminal describes a stream on which text can be redrawn in place.
type Terminal struct {
	// Size returns the current number of columns and rows.
	Size func() (columns, rows int)
	// Color allows colored marks.
	Color bool
}

// DetectTerminal returns nil unless out is a terminal whose TERM says that it can move the cursor.
func DetectTerminal(out io.Writer, getenv func(string) string) *Terminal {
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return describeTerminal(getenv, func() (int, int) {
		columns, rows, err := term.GetSize(int(file.Fd()))
		if err != nil || columns == 0 || rows == 0 {
			return 80, 24
		}
		return columns, rows
	})
}

func describeTerminal(getenv func(string) string, size func() (columns, rows int)) *Terminal {
	if kind := getenv("TERM"); kind == "" || kind == "dumb" {
		return nil
	}
	return &Terminal{Size: size, Color: getenv("NO_COLOR") == ""}
}

// The cursor is never hidden, and no mode outlasts one write, so a killed process leaves the terminal usable.
const (
	cursorUp   = "\x1b[%dA"
	eraseBelow = "\x1b[J"
	// Wrapping is off while the view is drawn, in case the terminal finds a line wider than displayWidth does.
	wrapOff = "\x1b[?7l"
	wrapOn  = "\x1b[?7h"

	red        = "\x1b[31m"
	green      = "\x1b[32m"
	yellow     = "\x1b[33m"
	resetColor = "\x1b[0m"
)

// line is one row of the live view: an indent, the mark of a state, and text.
type line struct {
	indent int
	state  rollout.ClusterState
	text   string
}

// screen keeps the live view below all other output. The cursor rests on the row after the view.
type screen struct {
	out      io.Writer
	terminal *Terminal
	// drawn is the view that is on the screen, as plain text.
	drawn []string
	// midLine is true while the other output does not end in a newline.
	midLine bool
}

// write erases the view, which the next draw restores, and prints text in its place.
func (s *screen) write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	s.draw(nil)
	s.midLine = text[len(text)-1] != '\n'
	return s.out.Write(text)
}

// endLine ends a line that other output has left open.
func (s *screen) endLine() {
	if s.midLine {
		_, _ = s.write([]byte("\n"))
	}
}

// draw replaces the view in a single write, unless it is unchanged.
func (s *screen) draw(view []line) {
	if s.midLine || len(view) == 0 && len(s.drawn) == 0 {
		return
	}
	columns, _ := s.terminal.Size()
	var plain []string
	var styled strings.Builder
	for _, l := range view {
		mark := Mark(l.state)
		text := truncate(strings.Repeat(" ", l.indent)+mark+" "+singleLine(l.text), columns-1)
		plain = append(plain, text)
		if color := colorOf(l.state); s.terminal.Color && color != "" {
			text = strings.Replace(text, mark, color+mark+resetColor, 1)
		}
		styled.WriteString(text + "\n")
	}
	if slices.Equal(plain, s.drawn) {
		return
	}
	update := s.eraseSequence(columns)
	if len(view) > 0 {
		update += wrapOff + styled.String() + wrapOn
	}
	_, _ = io.WriteString(s.out, update) // a closed stream must not stop the run
	s.drawn = plain
}

// eraseSequence returns what erases the view. A terminal that has become narrower has rewrapped its lines.
func (s *screen) eraseSequence(columns int) string {
	rows := 0
	for _, text := range s.drawn {
		rows += max(1, (displayWidth(text)+columns-1)/columns)
	}
	if rows == 0 {
		return "\r" + eraseBelow
	}
	return "\r" + fmt.Sprintf(cursorUp, rows) + eraseBelow
}

func colorOf(state rollout.ClusterState) string {
	switch {
	case state == rollout.Healthy:
		return green
	case IsFailure(state):
		return red
	case state == rollout.Updating:
		return yellow
	default:
		return ""
	}
}

// singleLine replaces whatever could move the cursor or reorder the line, since text may come from a cluster.
func singleLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
	return strings.TrimRight(text, " ")
}

// truncate shortens text to a number of columns, and marks the cut.
func truncate(text string, columns int) string {
	if displayWidth(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		used += runeWidth(r)
		if used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}

func displayWidth(text string) int {
	total := 0
	for _, r := range text {
		total += runeWidth(r)
	}
	return total
}

func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	default:
		return 1
	}
}
