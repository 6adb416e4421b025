package planview

import (
	"regexp"
	"strings"
)

// gapLine stands where lines are left out.
const gapLine = "…"

// objectLine matches the first line about an object, which is indented if a chart renders it.
var objectLine = regexp.MustCompile(`^( {4})?(\+|~|-|-/\+) [A-Z\[]`)

// chunk is some lines that are shown together or not at all.
type chunk struct {
	lines []string
	// rank is lower for what matters more.
	rank int
	// parent is the index of the chunk without which it makes no sense, or -1.
	parent int
	isKept bool
}

const (
	rankDeletion = iota
	rankObject
	rankDetail
)

func chunksOf(lines []string) []chunk {
	var chunks []chunk
	headline := -1
	for _, line := range lines {
		isDetail := strings.HasPrefix(line, " ") && !objectLine.MatchString(line)
		last := len(chunks) - 1
		switch {
		case isDetail && last >= 0 && chunks[last].rank == rankDetail:
			chunks[last].lines = append(chunks[last].lines, line)
		case isDetail:
			chunks = append(chunks, chunk{lines: []string{line}, rank: rankDetail, parent: headline})
		default:
			rank := rankObject
			if strings.IndexAny(strings.TrimLeft(line, " "), "-!") == 0 {
				rank = rankDeletion
			}
			headline = len(chunks)
			chunks = append(chunks, chunk{lines: []string{line}, rank: rank, parent: -1})
		}
	}
	return chunks
}

// fit returns the lines that matter most and take at most some bytes, and how many it has left out.
func fit(lines []string, room int) (kept []string, omitted int) {
	if lengthOf(lines) <= room {
		return lines, 0
	}
	// Each chunk that is kept may be followed by a gap, and so may the start.
	gapLength := lengthOf([]string{gapLine})
	room -= gapLength
	chunks := chunksOf(lines)
	for _, rank := range []int{rankDeletion, rankObject, rankDetail} {
		for i, c := range chunks {
			length := lengthOf(c.lines) + gapLength
			if c.rank == rank && length <= room && (c.parent < 0 || chunks[c.parent].isKept) {
				chunks[i].isKept = true
				room -= length
			}
		}
	}
	for _, c := range chunks {
		if c.isKept {
			kept = append(kept, c.lines...)
			continue
		}
		omitted += len(c.lines)
		if len(kept) == 0 || kept[len(kept)-1] != gapLine {
			kept = append(kept, gapLine)
		}
	}
	return kept, omitted
}
