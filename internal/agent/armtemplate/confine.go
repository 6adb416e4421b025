package armtemplate

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Bicep reads any file that a source names, and has no option to stay inside a folder, so each source is checked
// before Bicep runs. The check does not parse the source, because any difference from Bicep's own parser could be
// used to hide a read. Instead it finds every piece of text that could be a read, and requires a literal path there.

const (
	gap = `(?:\s|//[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*`
	// A statement begins a line, or follows a comment that does.
	statementStart = `(?m:^|\*/)[^\S\n]*`
)

var (
	fileFunction = regexp.MustCompile(`(?i)\bload(?:(?:Text|Json|Yaml)Content|FileAsBase64|DirectoryFileInfo)\b`)
	fileArgument = regexp.MustCompile(`^` + gap + `\(` + gap + `'([^'\n]*)'` + gap + `[,)]`)

	// The keyword and its path are matched separately, so that a false match in a comment cannot hide a real one.
	keyword    = regexp.MustCompile(statementStart + `(module|test|using|extends|extension|provider|import)\b|(?:\}|(?:\bas|\*/|(?m:^))\s*\w*)\s*\b(from)\b`)
	namedPath  = regexp.MustCompile(`^` + gap + `\w+` + gap + `('.+)`)
	directPath = regexp.MustCompile(`^` + gap + `('.+)`)

	// Bicep treats a path as a URL: it trims spaces at the ends, and decodes %2e as a dot.
	plainPath    = regexp.MustCompile(`^[\pL\pN_.@+()-]([\pL\pN\pM _.@+(),=~&/-]*[\pL\pN\pM_.@+()/-])?$`)
	fromRegistry = regexp.MustCompile(`^(br|ts)[:/][^:]*:`)
)

// maxScanProblems limits the problems that are reported for one file.
const maxScanProblems = 20

// scan checks the files that a Bicep file reads or includes, recursively, and marks them as used.
func (l *loader) scan(file string) error {
	finished, begun := l.scanned[file]
	if finished {
		return nil
	}
	if begun { // every file in the cycle would count as a module, so none would be compiled
		return problem.List{{File: file, Message: "the file includes itself, directly or through other files; break the cycle"}}
	}
	l.scanned[file] = false
	defer func() { l.scanned[file] = true }()
	if len(l.scanned) > maxFiles {
		return problem.List{{File: file, Message: "more than 1,000 Bicep files are included; split the folder"}}
	}
	if !plainPath.MatchString(file) {
		return problem.List{{File: file, Message: "Bicep may misread this path; use letters, digits, spaces, and - _ ."}}
	}
	text, err := l.read(file)
	if err != nil {
		return err
	}
	text = strings.ReplaceAll(text, "\r", "\n")
	var problems problem.List
	for dir := file; dir != "."; {
		dir = path.Dir(dir)
		if settings := path.Join(dir, "bicepconfig.json"); l.exists(settings) {
			_, err := l.locate(settings)
			problems.Include(nil, err)
		}
	}
	for _, r := range references(text) {
		target := path.Join(path.Dir(file), r.path)
		if message := l.checkReference(r.path, target); message != "" {
			line := 1 + strings.Count(text[:r.offset], "\n")
			problems = append(problems, problem.Problem{File: file, Line: line, Message: message})
		} else {
			if target != file {
				l.used[target] = true
			}
			if r.source && path.Ext(target) != ".json" && l.exists(target) {
				problems.Include(nil, l.scan(target))
			}
		}
		if len(problems) >= maxScanProblems {
			break
		}
	}
	return problems.Err()
}

// checkReference returns why a path is not allowed, or "" if it is. A missing file is left for Bicep to report.
func (l *loader) checkReference(written, target string) (message string) {
	if !plainPath.MatchString(written) {
		return "the file that this reads cannot be determined; write its path as a plain string literal, such as 'config/app.json'"
	}
	for ; target != "."; target = path.Dir(target) {
		if strings.HasPrefix(target+"/", "../") || l.exists(target) {
			if _, err := l.locate(target); err != nil {
				return fmt.Sprintf("%q leads out of the repository; keep every file that a deployment reads inside it", written)
			}
			break
		}
	}
	return ""
}

type reference struct {
	offset int
	// path is empty where it is not a literal.
	path string
	// source is true if Bicep compiles the file, and so also reads the files that it names.
	source bool
}

func references(text string) (all []reference) {
	for _, at := range fileFunction.FindAllStringIndex(text, -1) {
		if inComment(text, at[0]) {
			continue
		}
		r := reference{offset: at[0]}
		if argument := fileArgument.FindStringSubmatch(text[at[1]:]); argument != nil {
			r.path = argument[1]
		}
		all = append(all, r)
	}
	for _, at := range keyword.FindAllStringSubmatchIndex(text, -1) {
		start := max(at[2], at[4])
		pathPattern := directPath
		if word := text[start:at[1]]; word == "module" || word == "test" {
			pathPattern = namedPath
		}
		found := pathPattern.FindStringSubmatch(text[at[1]:])
		if found == nil || inComment(text, start) {
			continue
		}
		written, _, closed := strings.Cut(found[1][1:], "'")
		if closed && !fromRegistry.MatchString(written) {
			all = append(all, reference{start, written, true})
		}
	}
	return all
}

// inComment returns true only when it is certain: the line begins with //, and nothing before the offset could
// end a block comment or a multi-line string, or begin an interpolation.
func inComment(text string, offset int) bool {
	before := text[strings.LastIndexByte(text[:offset], '\n')+1 : offset]
	return strings.HasPrefix(strings.TrimSpace(before), "//") &&
		!strings.Contains(before, "*/") && !strings.Contains(before, "'''") && !strings.Contains(before, "${")
}
