package armtemplate

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Bicep reads whatever a source names, and cannot be told to stay in a folder. So each source is checked
// before Bicep runs. The check does not parse, since a parser that differs from Bicep's in one corner
// could be led past a read. It looks at every place that could be one, and wants a plain path there.

const (
	gap = `(?:\s|//[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*`
	// A statement begins a line, or follows a comment that does.
	statementStart = `(?m:^|\*/)[^\S\n]*`
)

var (
	fileFunction = regexp.MustCompile(`(?i)\bload(?:(?:Text|Json|Yaml)Content|FileAsBase64|DirectoryFileInfo)\b`)
	fileArgument = regexp.MustCompile(`^` + gap + `\(` + gap + `'([^'\n]*)'` + gap + `[,)]`)

	// Each keyword is found first and its path apart, so that a false find in a comment hides no true one.
	keyword    = regexp.MustCompile(statementStart + `(module|test|using|extends|extension|provider|import)\b|(?:\}|(?:\bas|\*/|(?m:^))\s*\w*)\s*\b(from)\b`)
	namedPath  = regexp.MustCompile(`^` + gap + `\w+` + gap + `('.+)`)
	directPath = regexp.MustCompile(`^` + gap + `('.+)`)

	// Bicep takes a path for a URL, in which spaces at the ends vanish and %2e is a dot.
	plainPath    = regexp.MustCompile(`^[\pL\pN_.@+()-]([\pL\pN\pM _.@+(),=~&/-]*[\pL\pN\pM_.@+()/-])?$`)
	fromRegistry = regexp.MustCompile(`^(br|ts)[:/][^:]*:`)
)

// scan checks what a Bicep file reads, and all that it includes, and notes those files as used.
func (l *loader) scan(file string) error {
	if finished, begun := l.scanned[file]; finished {
		return nil
	} else if begun { // each file in the loop would pass for a module, and none be compiled
		return problem.List{{File: file, Message: "it includes itself, perhaps through other files; break the loop"}}
	}
	defer func() { l.scanned[file] = true }()
	if l.scanned[file] = false; len(l.scanned) > mostFiles {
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
		mistake := l.refuse(r.path, target)
		if mistake != "" {
			problems = append(problems, problem.Problem{File: file, Line: 1 + strings.Count(text[:r.offset], "\n"), Message: mistake})
		} else if l.used[target] = l.used[target] || target != file; r.source && path.Ext(target) != ".json" && l.exists(target) {
			problems.Include(nil, l.scan(target))
		}
		if len(problems) >= 20 {
			break
		}
	}
	return problems.Err()
}

// refuse leaves a file that is merely missing to Bicep.
func (l *loader) refuse(written, target string) (mistake string) {
	if !plainPath.MatchString(written) {
		return "there is no telling which file this reads; write the path in place, as plain text such as 'config/app.json'"
	}
	for ; target != "."; target = path.Dir(target) {
		if strings.HasPrefix(target+"/", "../") || l.exists(target) {
			if _, err := l.locate(target); err != nil {
				return fmt.Sprintf("%q leads out of the repository; keep all that a deployment reads inside it", written)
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
	// source says that Bicep compiles the file, and so reads what that names.
	source bool
}

func references(text string) (all []reference) {
	for _, at := range fileFunction.FindAllStringIndex(text, -1) {
		if r := (reference{offset: at[0]}); !inComment(text, at[0]) {
			if argument := fileArgument.FindStringSubmatch(text[at[1]:]); argument != nil {
				r.path = argument[1]
			}
			all = append(all, r)
		}
	}
	for _, at := range keyword.FindAllStringSubmatchIndex(text, -1) {
		start, rest := max(at[2], at[4]), directPath
		if word := text[start:at[1]]; word == "module" || word == "test" {
			rest = namedPath
		}
		found := rest.FindStringSubmatch(text[at[1]:])
		if found == nil || inComment(text, start) {
			continue
		}
		if written, _, closed := strings.Cut(found[1][1:], "'"); closed && !fromRegistry.MatchString(written) {
			all = append(all, reference{start, written, true})
		}
	}
	return all
}

// inComment is true only where it is certain: in a line that begins with //, and that ends no longer
// comment or string.
func inComment(text string, offset int) bool {
	before := text[strings.LastIndexByte(text[:offset], '\n')+1 : offset]
	return strings.HasPrefix(strings.TrimSpace(before), "//") &&
		!strings.Contains(before, "*/") && !strings.Contains(before, "'''") && !strings.Contains(before, "${")
}
