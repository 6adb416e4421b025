package webpage

import (
	"fmt"
	"html/template"
	"strings"
	"time"
)

var symbols = map[string]string{"good": "✓", "bad": "✕", "warn": "!", "busy": "↻", "waiting": "◷", "idle": "○"}

// badge renders a status label in the colour of a tone. The word may be of any printable type, such as a state.
func badge(tone string, word any) (template.HTML, error) {
	symbol, known := symbols[tone]
	if !known {
		return "", fmt.Errorf("unknown badge tone %q", tone)
	}
	return template.HTML(fmt.Sprintf(`<span class="badge %s"><span aria-hidden="true">%s</span> %s</span>`, tone, symbol, template.HTMLEscaper(word))), nil
}

var lineClasses = map[byte]string{'+': "added", '-': "removed", '~': "changed", '@': "hunk", '!': "failure", '#': "remark"}

// classOf returns the class of a line by its symbol. Nested objects are indented by fours, which tells them from the context
// lines of a text, whose own content may begin with a symbol.
func classOf(line string) string {
	content := strings.TrimLeft(line, " ")
	indent := len(line) - len(content)
	if content == "" || indent%4 != 0 || indent > 0 && content[0] == '!' {
		return ""
	}
	return lineClasses[content[0]]
}

func diff(text string) template.HTML {
	var block strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintf(&block, `<span class="%s">%s</span>`, classOf(line), template.HTMLEscapeString(line))
	}
	return template.HTML(`<pre class="diff" tabindex="0">` + block.String() + `</pre>`)
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func ago(t time.Time) template.HTML {
	text := span(time.Since(t)) + " ago"
	if ahead := time.Until(t); ahead > time.Second {
		text = "in " + span(ahead)
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s">%s</time>`, t.UTC().Format(time.RFC3339), when(t), text))
}

// span writes a duration in its largest useful unit.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(0, d/time.Second))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/day)
	}
}
