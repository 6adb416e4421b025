package statusview

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/progress"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// WriteStatus writes the table of clusters and the summary of the run, followed by the other open runs and the freezes.
func WriteStatus(w io.Writer, status *rollout.Status) {
	fmt.Fprintln(w, "CLUSTER\tWAVE\tSTATE\tREVISIONS\tMESSAGE")
	counts := map[rollout.ClusterState]int{}
	changed := 0
	for _, c := range status.Clusters {
		state := string(c.State)
		if c.Health != "" && c.Health != c.State {
			state += " (" + string(c.Health) + ")"
		}
		messages := c.Notes
		if c.Message != "" {
			messages = append([]string{c.Message}, c.Notes...)
		}
		fmt.Fprintf(w, "%s\t%s\t%s %s\t%s\t%s\n",
			c.Name, c.Wave, progress.Mark(c.State), state, formatRevisions(c.Revisions), redact.Printable(strings.Join(messages, "; ")))
		counts[c.State]++
		if c.Changed {
			changed++
		}
	}
	var tally []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		tally = append(tally, fmt.Sprintf("%d %s", counts[state], state))
	}
	fmt.Fprintf(w, "\n%s Clusters: %s.\n", describeRun(status.Run, changed), strings.Join(tally, ", "))
	if status.Run != nil && status.Run.Rollback {
		for _, note := range status.Run.Notes {
			fmt.Fprintln(w, redact.Printable(note))
		}
	}
	for _, run := range status.Runs {
		if run.ID != status.Run.ID {
			fmt.Fprintln(w, describeRun(&run, 0))
		}
	}
	for _, freeze := range status.Freezes {
		subject, until := "All clusters", ""
		if freeze.Select != "" {
			subject = "Clusters with " + freeze.Select
		}
		if !freeze.Until.IsZero() {
			until = " until " + freeze.Until.Local().Format("Mon 2006-01-02 15:04 MST")
		}
		fmt.Fprintln(w, redact.Line(fmt.Sprintf("%s are frozen by %s%s: %s", subject, freeze.By, until, freeze.Reason), 2*maxLineLength))
	}
}

// WriteCause writes why a run has failed, if no cluster's message says so, and what its gate printed.
func WriteCause(w io.Writer, run *rollout.Run) {
	if run == nil || run.Ended.IsZero() || run.Message == "" {
		return
	}
	fmt.Fprintln(w, "Cause:", redact.Printable(run.Message))
	for line := range strings.Lines(run.GateOutput) {
		fmt.Fprintln(w, "  |", redact.Line(line, maxLineLength))
	}
}

// WritePins writes the pins of nested sources, charts and values, and then what is not pinned.
func WritePins(w io.Writer, clusters []rollout.ClusterStatus) {
	pinned, following := map[string][]string{}, map[string][]string{}
	for _, c := range clusters {
		for name, revision := range c.Pins {
			line := redact.Line(name, maxLineLength) + "\t" + short(revision)
			pinned[line] = append(pinned[line], c.Name)
		}
		for _, line := range c.Following {
			following[line] = append(following[line], c.Name)
		}
	}
	describe := func(some []string) string {
		if len(some) == len(clusters) {
			return "all"
		}
		return names(some)
	}
	if len(pinned) > 0 {
		fmt.Fprintln(w, "\nPINNED\tREVISION\tCLUSTERS")
	}
	for _, line := range slices.Sorted(maps.Keys(pinned)) {
		fmt.Fprintf(w, "%s\t%s\n", line, describe(pinned[line]))
	}
	if len(following) > 0 {
		fmt.Fprintln(w, "\nNot pinned, so Flux updates these without a run:")
	}
	for _, line := range slices.Sorted(maps.Keys(following)) {
		fmt.Fprintf(w, "  %s (clusters: %s)\n", redact.Line(line, maxLineLength), describe(following[line]))
	}
}

func describeRun(run *rollout.Run, changed int) string {
	if run == nil {
		return "No run yet."
	}
	subject := "Run " + run.ID
	if len(run.Syncs) > 0 {
		subject += " (sync " + strings.Join(run.Syncs, ", ") + ")"
	}
	switch {
	case run.Started.IsZero(): // only its outcome is known
		return fmt.Sprintf("%s %s.", subject, run.State)
	case !run.Ended.IsZero():
		return fmt.Sprintf("%s %s in %s, and changed %s.", subject, run.State, run.Ended.Sub(run.Started).Round(time.Second/10), plural.Count(changed, "cluster"))
	case run.Message != "":
		return fmt.Sprintf("%s is %s, at wave %s (%s).", subject, run.State, run.Wave, redact.Line(run.Message, 2*maxLineLength))
	default:
		return fmt.Sprintf("%s is %s, at wave %s.", subject, run.State, run.Wave)
	}
}

// formatRevisions abbreviates the revision of each sync, as in "platform=1a2b3c4d".
func formatRevisions(bySync map[string]string) string {
	var pairs []string
	for _, sync := range slices.Sorted(maps.Keys(bySync)) {
		pairs = append(pairs, sync+"="+shortHash(bySync[sync]))
	}
	return strings.Join(pairs, " ")
}
