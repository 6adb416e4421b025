package webpage

import (
	"fmt"
	"html/template"
	"strings"
)

var symbols = map[string]string{"good": "✓", "bad": "✕", "warn": "!", "busy": "↻", "waiting": "‖", "idle": "○"}

// badge renders a status label in the colour of a tone. The word may be of any printable type, such as a state.
func badge(tone string, word any) (template.HTML, error) {
	symbol, known := symbols[tone]
	if !known {
		return "", fmt.Errorf("unknown badge tone %q", tone)
	}
	return template.HTML(fmt.Sprintf(`<span class="badge %s"><span aria-hidden="true">%s</span> %s</span>`, tone, symbol, template.HTMLEscaper(word))), nil
}

var lineClasses = map[byte]string{'+': "added", '-': "removed", '~': "changed", '@': "hunk"}

func diff(text string) template.HTML {
	var block strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintf(&block, `<span class="%s">%s</span>`, lineClasses[line[0]], template.HTMLEscapeString(line))
	}
	return template.HTML(`<pre class="diff" tabindex="0">` + block.String() + `</pre>`)
}
