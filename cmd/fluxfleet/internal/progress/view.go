package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// priority decides which lines stay when the view does not fit. The lowest comes first.
type priority int

const (
	runHeading priority = iota
	currentWaveHeading
	nearbyWaveHeading // also of a wave that has an active cluster
	activeCluster     // updating or failed
	otherWaveHeading
	currentWaveCluster
	otherCluster
)

const (
	waveIndent    = 2
	clusterIndent = 4
	// maxNameWidth keeps one long name from pushing every message off the screen.
	maxNameWidth = 30
)

type rankedLine struct {
	line
	priority priority
}

// view returns the live view at a moment, in at most maxLines lines.
func (b *board) view(now time.Time, maxLines int) []line {
	if b.run == nil || maxLines < 1 {
		return nil
	}
	kind := "Run"
	if b.run.Rollback {
		kind = "Rollback, run"
	}
	heading := fmt.Sprintf("%s %s  %s", kind, b.run.ID, elapsed(now.Sub(b.run.Started)))
	lines := []rankedLine{{line{state: rollout.Updating, text: heading}, runHeading}}

	nameWidth := b.nameWidth()
	current := b.currentWave()
	for i, wave := range b.waves {
		offset := i - current
		lines = append(lines, rankedLine{b.waveLine(wave, offset, now), wave.priority(offset)})
		for _, c := range wave.clusters {
			lines = append(lines, rankedLine{c.line(nameWidth, now), c.priority(offset)})
		}
	}
	return fit(lines, maxLines)
}

func (b *board) nameWidth() int {
	widest := 0
	for _, wave := range b.waves {
		for _, c := range wave.clusters {
			widest = max(widest, len(c.name))
		}
	}
	return min(widest, maxNameWidth)
}

// waveLine describes a wave. Its offset from the current wave is negative if it has passed.
func (b *board) waveLine(wave *waveRow, offset int, now time.Time) line {
	state, activity := rollout.Pending, "pending"
	switch {
	case offset < 0:
		state, activity = rollout.Healthy, "passed"
	case offset == 0:
		state, activity = rollout.Updating, b.activity(wave, now)
	}
	parts := []string{"Wave " + wave.name, activity}
	if !wave.started.IsZero() {
		parts = append(parts, elapsed(cmp.Or(wave.ended, now).Sub(wave.started)))
	}
	parts = append(parts, wave.tally())
	return line{indent: waveIndent, state: state, text: strings.Join(parts, "  ")}
}

// activity says what the current wave is doing or waiting for.
func (b *board) activity(wave *waveRow, now time.Time) string {
	isUnfinished := func(c *clusterRow) bool { return c.state == rollout.Pending || c.state == rollout.Updating }
	switch {
	case b.run.State == rollout.Soaking:
		return fmt.Sprintf("soaking (%s left)", elapsed(b.run.SoakEnds.Sub(now)))
	case b.run.State == rollout.AwaitingApproval:
		return "waiting for approval"
	case b.run.State == rollout.Paused:
		return "paused"
	case slices.ContainsFunc(wave.clusters, isUnfinished):
		return "updating"
	default:
		return "checking"
	}
}

// tally counts a wave's clusters, as in "3/10 healthy, 1 failed, 2 updating".
func (w *waveRow) tally() string {
	counts := map[string]int{}
	for _, c := range w.clusters {
		if IsFailure(c.state) {
			counts["failed"]++
		} else {
			counts[string(c.state)]++
		}
	}
	text := fmt.Sprintf("%d/%d healthy", counts["healthy"], len(w.clusters))
	for _, label := range []string{"failed", "updating", "skipped", "suspended"} {
		if counts[label] > 0 {
			text += fmt.Sprintf(", %d %s", counts[label], label)
		}
	}
	return text
}

func (w *waveRow) priority(offset int) priority {
	switch {
	case offset == 0:
		return currentWaveHeading
	case offset == -1 || offset == 1 || slices.ContainsFunc(w.clusters, (*clusterRow).isActive):
		return nearbyWaveHeading
	default:
		return otherWaveHeading
	}
}

func (c *clusterRow) isActive() bool { return c.state == rollout.Updating || IsFailure(c.state) }

func (c *clusterRow) priority(waveOffset int) priority {
	switch {
	case c.isActive():
		return activeCluster
	case waveOffset == 0:
		return currentWaveCluster
	default:
		return otherCluster
	}
}

func (c *clusterRow) line(nameWidth int, now time.Time) line {
	duration := ""
	if c.state == rollout.Updating {
		duration = elapsed(now.Sub(c.started))
	} else if c.took > 0 {
		duration = elapsed(c.took)
	}
	text := fmt.Sprintf("%-*s  %-11s %6s  %s", nameWidth, c.name, c.state, duration, c.message)
	return line{indent: clusterIndent, state: c.state, text: text}
}

// fit keeps the lines with the best priority, in their order, and adds one that counts the rest.
func fit(lines []rankedLine, maxLines int) []line {
	room := len(lines)
	if room > maxLines {
		room = max(1, maxLines-1)
	}
	byPriority := make([]int, len(lines))
	for i := range byPriority {
		byPriority[i] = i
	}
	slices.SortStableFunc(byPriority, func(i, j int) int { return cmp.Compare(lines[i].priority, lines[j].priority) })

	var kept []line
	for _, i := range slices.Sorted(slices.Values(byPriority[:room])) {
		kept = append(kept, lines[i].line)
	}
	if hidden := len(lines) - room; hidden > 0 && room < maxLines {
		kept = append(kept, line{indent: waveIndent, text: fmt.Sprintf("%d more lines do not fit", hidden)})
	}
	return kept
}

func elapsed(d time.Duration) string { return max(0, d).Truncate(time.Second).String() }
