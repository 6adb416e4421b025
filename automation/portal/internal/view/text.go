package view

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

// tones maps the label of a state to the CSS class that colors it.
var tones = map[string]string{
	"healthy": "good", "succeeded": "good", "passed": "good", "ready": "good",
	"unhealthy": "bad", "unreachable": "bad", "failed": "bad", "not ready": "bad",
	"updating": "busy", "running": "busy", "current": "busy", "reconciling": "busy",
	"awaiting approval": "waiting", "paused": "waiting", "soaking": "waiting", "suspended": "waiting",
	"queued": "waiting", "awaiting window": "waiting", "frozen": "waiting",
	"skipped": "warn", "aborted": "warn", "stopped": "warn", "unlisted": "warn", "unverified": "warn", "unconfirmed": "warn", "unknown": "warn",
}

// tone and label accept any state type, because a template cannot convert between them.
func tone(state any) string { return cmp.Or(tones[label(state)], "idle") }

func label(state any) string { return strings.ReplaceAll(fmt.Sprint(state), "-", " ") }

var hash = regexp.MustCompile(`^(\w+:)?[0-9a-f]{40,}$`)

// short abbreviates a commit or a digest, and leaves a version as it is.
func short(revision string) string {
	if hash.MatchString(revision) {
		return health.Short(revision)
	}
	return revision
}

// Words returns the items of a list that a form has as several fields, or as one with commas or spaces.
func Words(fields []string) []string {
	return strings.FieldsFunc(strings.Join(fields, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

var zeroUnits = regexp.MustCompile(`([hm])(0[ms])+$`)

// duration writes seconds as a fleet file would, such as 30m.
func duration(seconds float64) string {
	return zeroUnits.ReplaceAllString(time.Duration(seconds*float64(time.Second)).String(), "$1")
}

// maxNamesShown is how many clusters are named before the rest are folded away.
const maxNamesShown = 8

// Names are some clusters, of which a page shows the first.
type Names struct{ Shown, Rest []string }

func newNames(all []string) Names {
	shown := min(len(all), maxNamesShown)
	return Names{Shown: all[:shown], Rest: all[shown:]}
}

// particulars matches what differs between two reports of the same cause: a word with a digit in it, such as a pod's name, an
// address or a line number, and the name of a cluster where a message is known to have one.
var particulars = regexp.MustCompile(`[\w.:-]*\d[\w.:-]*|\bclusters?[ .][\w-]+|\bpod \S+`)

// fold shortens a message that repeats one line for many clusters.
func fold(message any) string {
	const maxRepeats = 3
	var lines []string
	repeats, lastIndex := map[string]int{}, map[string]int{}
	for line := range strings.SplitSeq(fmt.Sprint(message), "\n") {
		pattern := particulars.ReplaceAllString(line, "")
		repeats[pattern]++
		if repeats[pattern] <= maxRepeats {
			lastIndex[pattern] = len(lines)
			lines = append(lines, line)
		}
	}
	for pattern, n := range repeats {
		if n > maxRepeats && strings.TrimSpace(pattern) != "" {
			lines[lastIndex[pattern]] += "\n… and " + plural.Count(n-maxRepeats, "more line") + " like this"
		}
	}
	return strings.Join(lines, "\n")
}
