package markers

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// document is the part of a file from one --- separator to the next. Flux also parses each document separately.
type document struct {
	file *File
	// head is the byte-order mark and the --- line, and body is the rest.
	head, body string
	// linesBefore is the number of lines before the body. The nodes' line numbers are relative to the body.
	linesBefore int
	// roots holds the parsed values: at most one for YAML, and any number for JSON.
	roots  []*yaml.Node
	isJSON bool

	limits   *limits
	problems *problem.List
	// names caches each object's name for messages, because finding it searches all of its top-level keys.
	names map[*yaml.Node]string
}

var separator = regexp.MustCompile(`^---(?:[ \t]+#.*\n?|[ \t]*(?:\r?\n|$)|[ \t]+)`)

// documents yields the file's documents without parsing them. Their errors are appended to problems.
func (f *File) documents(problems *problem.List) iter.Seq[*document] {
	return func(yield func(*document) bool) {
		limits := newLimits(f)
		lines := 0
		for rest := f.Text; rest != "" && limits.err == nil; {
			start := len(rest) - len(strings.TrimPrefix(rest, utf8BOM))
			start += len(separator.FindString(rest[start:]))
			end := start
			for line := range strings.Lines(rest[start:]) {
				if strings.HasPrefix(line, "---") && separator.MatchString(line) {
					break
				}
				end += len(line)
			}
			d := &document{file: f, head: rest[:start], body: rest[start:end], limits: limits, problems: problems}
			d.linesBefore = lines + strings.Count(d.head, "\n")
			if !yield(d) {
				return
			}
			rest = rest[end:]
			lines = d.linesBefore + strings.Count(d.body, "\n")
		}
	}
}

// problemAt returns a problem at a line of the body.
func (d *document) problemAt(line int, message string) problem.Problem {
	return problem.Problem{File: d.file.Path, Line: d.linesBefore + line, Message: message}
}

func (d *document) report(line int, format string, args ...any) {
	*d.problems = append(*d.problems, d.problemAt(line, fmt.Sprintf(format, args...)))
}

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

// parse fills in the roots. If it cannot, it reports a problem and returns false.
func (d *document) parse() bool {
	d.roots, d.isJSON = parseJSON(d.body)
	if !d.isJSON {
		root, err := parseYAML(d.body)
		if err != nil {
			d.reportSyntax(err)
			return false
		}
		if root != nil {
			d.roots = []*yaml.Node{root}
		}
	}
	for _, root := range d.roots {
		d.limits.measure(root, 0)
		if d.limits.err != nil {
			d.report(d.limits.line, "%v", d.limits.err)
			d.roots = nil
			return false
		}
	}
	return true
}

// reportSyntax reports the YAML parser's error. The parser gives the line and the cause only as text.
func (d *document) reportSyntax(err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	line = max(line, 1)
	switch {
	case strings.Contains(parts[2], "max depth"): // the parser's own limit, which is far above maxDepth
		d.limits.err = errTooDeep
		d.report(line, "%v", errTooDeep)
	case strings.HasPrefix(d.body, "%"):
		d.report(line, "Flux skips a file that has a directive such as %%YAML; remove that line")
	case !utf8.ValidString(d.body):
		d.report(line, "not UTF-8 text; save it as UTF-8")
	default:
		d.report(line, "not valid YAML or JSON: %s; check the brackets and quotes, indent with plain spaces, and end lines with LF or CRLF", parts[2])
	}
}

// parseYAML returns nil for a document that is empty.
func parseYAML(text string) (*yaml.Node, error) {
	// Convert CRLF to LF, as Flux does. With CRLF, the parser attaches comments to different nodes.
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	var first, second yaml.Node
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = decoder.Decode(&second)
	if err == nil {
		return nil, fmt.Errorf("line %d: a second document starts without a --- separator", second.Line)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return first.Content[0], nil
}

// objects yields the objects of every document that can be parsed.
func (f *File) objects(problems *problem.List) iter.Seq[object] {
	return func(yield func(object) bool) {
		for d := range f.documents(problems) {
			d.parse()
			for _, root := range unpack(d.roots) {
				if !yield(object{d, root}) {
					return
				}
			}
		}
	}
}

// unpack replaces each array of objects, and each List, by its objects.
func unpack(values []*yaml.Node) (unpacked []*yaml.Node) {
	for _, value := range values {
		if inner, isPacked := contents(value); isPacked {
			unpacked = append(unpacked, inner...)
		} else if value.ShortTag() != "!!null" {
			unpacked = append(unpacked, value)
		}
	}
	return unpacked
}

// contents returns the objects in an array or a List, and whether n is one. An array of anything other than
// objects, such as a JSON patch, does not count.
func contents(n *yaml.Node) (objects []*yaml.Node, isPacked bool) {
	if strings.HasSuffix(textAt(n, "kind"), "List") {
		n = get(n, "items")
	}
	objects = unpack(items(n))
	for _, o := range objects {
		if textAt(o, "kind") == "" {
			return nil, false
		}
	}
	return objects, is(n, yaml.SequenceNode)
}
