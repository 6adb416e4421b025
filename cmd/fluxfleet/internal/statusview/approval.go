package statusview

import (
	"fmt"
	"io"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

// WriteApproval writes the commits that an approval ships, and those that it takes back. It begins with an empty
// line. If approval is nil, it writes nothing.
func WriteApproval(w io.Writer, approval *rollout.Approval, now time.Time) {
	if approval == nil {
		return
	}
	fmt.Fprintln(w)
	if len(approval.Shipments) == 0 {
		writeLine(w, "", "Run %s ships no new revision to wave %s. `fluxfleet plan` shows what else it changes.", approval.Run, approval.Wave)
		return
	}
	writeLine(w, "", "Run %s ships to wave %s:", approval.Run, approval.Wave)
	for _, s := range approval.Shipments {
		writeLine(w, "  ", "%s on %s: %s", subjectOf(s), names(s.Clusters), moveOf(s))
		if s.Ships != nil {
			writeCommits(w, "+", *s.Ships, now)
			writeCommits(w, "-", *s.TakesBack, now)
		} else if s.Target != nil && (s.Target.Subject != "" || !s.Target.Time.IsZero()) {
			writeCommits(w, "=", rollout.CommitList{Commits: []rollout.Commit{*s.Target}, Total: 1}, now)
		}
		if s.Note != "" {
			writeLine(w, "    ", "No list of commits: %s", s.Note)
		}
	}
}

func subjectOf(s rollout.Shipment) string {
	switch {
	case s.Pin == "":
		return "sync " + s.Sync
	case s.Sync == "":
		return s.Pin
	default:
		return s.Pin + " of sync " + s.Sync
	}
}

func moveOf(s rollout.Shipment) string {
	if s.From == "" {
		return "starts at " + tagged(s.ToTag, s.To)
	}
	move := tagged(s.FromTag, s.From) + " -> " + tagged(s.ToTag, s.To)
	if s.Ships != nil && s.Ships.Total > 0 {
		move += ", ships " + plural.Count(s.Ships.Total, "commit")
	}
	if s.TakesBack != nil && s.TakesBack.Total > 0 {
		move += ", takes back " + plural.Count(s.TakesBack.Total, "commit")
	}
	return move
}

func tagged(tag, revision string) string {
	if tag == "" {
		return short(revision)
	}
	return tag + "@" + short(revision)
}

// writeCommits writes a line for each commit, after a mark: + if it is shipped, - if it is taken back, and = for
// the new revision of a move that has no list.
func writeCommits(w io.Writer, mark string, list rollout.CommitList, now time.Time) {
	indent := "    " + mark + " "
	var t table
	for _, commit := range list.Commits {
		t.add(commitCells(commit, now))
	}
	t.write(w, indent)
	if more := list.Total - len(list.Commits); more > 0 {
		writeLine(w, indent, "and %d more", more)
	}
}
