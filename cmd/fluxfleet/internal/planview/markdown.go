package planview

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const (
	// MaxMarkdownLength is the most that GitHub accepts in a comment. It counts characters, which are never more
	// than the bytes that are counted here.
	MaxMarkdownLength = 65_536
	// closingLength is kept free for saying what was left out.
	closingLength = 300
	// maxUrgentLength is the most that the failures may take, and so may the deletions of data.
	maxUrgentLength = MaxMarkdownLength / 3
	// minBodyLength is the least that is worth showing of a block.
	minBodyLength = 200
)

// block is a fenced list of lines, with the Markdown around it.
type block struct {
	before, after string
	lines         []string
	// clusters is how many have these lines as their diff.
	clusters int
	// isUrgent gives it its room before all others.
	isUrgent bool
}

// Markdown returns a plan that fits into a comment on a pull request. The summary comes first, and each diff is
// folded. If not everything fits, the details of fields go first and deletions last, and the end says how much went.
func Markdown(plan *rollout.Plan) string {
	top := "## Plan\n\n" + headline(plan.Summary) + "\n\n"
	omittedClusters, omittedLines := 0, 0
	blocks := summaryBlocks(plan.Summary)
	for _, one := range runSections(plan) {
		blocks = append(blocks, block{before: "### " + one.title + "\n\n", lines: one.lines})
	}
	blocks = append(blocks, waveBlocks(plan.Waves)...)
	for len(blocks) > 0 && blocks[0].isUrgent {
		lines, omitted := fit(blocks[0].lines, maxUrgentLength)
		omittedLines += omitted
		top += blocks[0].render(lines)
		blocks = blocks[1:]
	}
	room := MaxMarkdownLength - len(top) - closingLength

	shown := 0
	for _, b := range blocks {
		least := b.frameLength() + min(minBodyLength, lengthOf(b.lines))
		if least > room {
			break
		}
		room -= least
		shown++
	}
	for _, b := range blocks[shown:] {
		omittedClusters += b.clusters
	}

	var text strings.Builder
	text.WriteString(top)
	for i, extra := range share(blocks[:shown], room) {
		b := blocks[i]
		lines, omitted := fit(b.lines, min(minBodyLength, lengthOf(b.lines))+extra)
		omittedLines += omitted
		text.WriteString(b.render(lines))
	}
	if omittedLines > 0 || omittedClusters > 0 {
		fmt.Fprintf(&text, "> [!NOTE]\n> To fit into a comment, this leaves out %s", plural.Count(omittedLines, "line"))
		if omittedClusters > 0 {
			fmt.Fprintf(&text, " and the whole diff of the last %s", plural.Count(omittedClusters, "cluster"))
		}
		text.WriteString(". `fluxfleet plan` prints everything, as text or with `-o json`.\n")
	}
	return text.String()
}

func summaryBlocks(s change.Summary) []block {
	var blocks []block
	if len(s.Failures) > 0 {
		blocks = append(blocks, block{before: "### Failed pre-checks\n\n", lines: itemLines("! ", s.Failures, s.Clusters), isUrgent: true})
	}
	for _, one := range sections(s) {
		b := block{before: "### " + one.title + "\n\n", lines: one.lines}
		if one.title == change.DataWarning {
			b.before = "> [!CAUTION]\n> This change deletes data.\n\n"
			b.isUrgent = true
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func waveBlocks(waves []rollout.PlannedWave) []block {
	var blocks []block
	for _, wave := range waves {
		title := "### " + html.EscapeString(waveTitle(wave)) + "\n\n"
		for _, group := range groupsOf(wave) {
			names := html.EscapeString(redact.PrintableLine(clusterNames(group.Clusters)))
			b := block{before: title + names + ": no changes\n\n", clusters: len(group.Clusters)}
			if group.Diff != "" {
				b.before = title + "<details><summary>" + names + "</summary>\n\n"
				b.lines = strings.Split(group.Diff, "\n")
				b.after = "</details>\n\n"
			}
			if group.Diff != "" && len(group.Clusters) > maxClusterNames {
				b.lines = append(b.lines, "# on "+strings.Join(group.Clusters, ", "))
			}
			blocks = append(blocks, b)
			title = ""
		}
	}
	return blocks
}

// fence returns backticks that no line of the block can end it with.
func (b block) fence() string {
	longest := 2
	for _, line := range b.lines {
		// Only a line that begins with backticks can close a block.
		trimmed := strings.TrimLeft(line, " ")
		longest = max(longest, len(trimmed)-len(strings.TrimLeft(trimmed, "`")))
	}
	return strings.Repeat("`", longest+1)
}

func (b block) render(lines []string) string {
	if len(b.lines) == 0 {
		return b.before + b.after
	}
	return b.before + b.fence() + "diff\n" + strings.Join(lines, "\n") + "\n" + b.fence() + "\n\n" + b.after
}

func (b block) frameLength() int { return len(b.render(nil)) }

func lengthOf(lines []string) int {
	length := 0
	for _, line := range lines {
		length += len(line) + 1
	}
	return length
}

// share divides room evenly among blocks, and gives what a short one does not need to the longer ones.
func share(blocks []block, room int) []int {
	needs := make([]int, len(blocks))
	order := make([]int, len(blocks))
	for i, b := range blocks {
		needs[i] = max(0, lengthOf(b.lines)-minBodyLength)
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return needs[a] - needs[b] })
	shares := make([]int, len(blocks))
	for n, i := range order {
		shares[i] = min(needs[i], room/(len(order)-n))
		room -= shares[i]
	}
	return shares
}
