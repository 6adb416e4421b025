package tutorial

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// section is the part of the page under one heading.
type section struct {
	title  string
	blocks []block
}

// block is one shell block of the page, with the result that the page promises.
type block struct {
	script string
	// exitCode is 0, unless the block ends with a comment such as "# exits with 3".
	exitCode int
	// output is the text block that follows it, if there is one.
	output string
}

var (
	fencedBlock     = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	exitCodeComment = regexp.MustCompile(`# exits with (\d+)\n$`)
	shortCommit     = regexp.MustCompile(`=[0-9a-f]{8}\b`)
	stateSymbol     = regexp.MustCompile(`[^[:ascii:]]`)
)

// readSections returns the page's sections that have shell blocks, in order.
func readSections(t *testing.T, path string) []section {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	var sections []section
	for text := range strings.SplitSeq(string(page), "\n## ") {
		title, body, _ := strings.Cut(text, "\n")
		blocks := parseBlocks(t, body)
		if len(blocks) > 0 {
			sections = append(sections, section{title: title, blocks: blocks})
		}
	}
	return sections
}

func parseBlocks(t *testing.T, text string) []block {
	var blocks []block
	for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
		language, content := match[1], match[2]
		switch language {
		case "sh":
			blocks = append(blocks, block{script: content, exitCode: exitCodeOf(t, content)})
		case "text":
			require.NotEmpty(t, blocks, "this output follows no shell block:\n%s", content)
			blocks[len(blocks)-1].output += content
		default:
			require.Fail(t, "a block that is neither sh nor text would go untested", content)
		}
	}
	return blocks
}

func exitCodeOf(t *testing.T, script string) int {
	match := exitCodeComment.FindStringSubmatch(script)
	if match == nil {
		return 0
	}
	code, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return code
}

// firstMissingLine returns the first line of the page's output that the real output lacks, or "". The lines
// must come in the same order. Each matches the start of a real line, and "…" ends the part that is compared.
func firstMissingLine(shown, printed string) string {
	remaining := strings.Split(printed, "\n")
	for line := range strings.Lines(shown) {
		prefix, _, _ := strings.Cut(line, "…")
		for len(remaining) > 0 && !strings.HasPrefix(normalize(remaining[0]), normalize(prefix)) {
			remaining = remaining[1:]
		}
		if len(remaining) == 0 {
			return strings.TrimSpace(line)
		}
		remaining = remaining[1:]
	}
	return ""
}

// normalize removes what is not compared: commit hashes, the symbols before states, and column widths.
func normalize(line string) string {
	line = shortCommit.ReplaceAllString(line, "=COMMIT")
	line = stateSymbol.ReplaceAllString(line, "")
	return strings.Join(strings.Fields(line), " ")
}

func TestShownOutputIsComparedLineByLine(t *testing.T) {
	const printed = "c1   healthy  platform=0123abcd\nprogress\nc2   pending  platform=89abcdef\n"
	for name, c := range map[string]struct{ shown, missing string }{
		"other hashes and widths": {shown: "c1 healthy platform=4f0c19a2\nc2 pending…\n"},
		"another state":           {shown: "c1 healthy\nc2 healthy\n", missing: "c2 healthy"},
		"another order":           {shown: "c2 pending\nc1 healthy\n", missing: "c1 healthy"},
	} {
		assert.Equal(t, c.missing, firstMissingLine(c.shown, printed), name)
	}
}
