package statusview

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// WriteHistory writes a table of entries, each with its pins and notes below it.
func WriteHistory(w io.Writer, entries []rollout.Entry) {
	fmt.Fprintln(w, "TIME\tBY\tRUN\tWHAT\tWAVE\tCLUSTER\tSTATE\tREVISIONS\tMESSAGE")
	for _, e := range entries {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			e.At.Local().Format(time.DateTime), redact.Printable(e.By), e.Run, e.What, e.Wave, e.Cluster, e.State, formatRevisions(e.Revisions), redact.Printable(e.Message))
		for _, name := range slices.Sorted(maps.Keys(e.Pins)) {
			fmt.Fprintf(w, "\t\t\t\t\t\t\t\tpinned %s to %s\n", redact.Printable(name), short(e.Pins[name]))
		}
		for _, note := range e.Notes {
			fmt.Fprintf(w, "\t\t\t\t\t\t\t\t%s\n", redact.Printable(note))
		}
	}
}
