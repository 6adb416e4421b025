package markers

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// CheckOptions give Check the information that is not in the checked files.
type CheckOptions struct {
	// Definitions are additional files with policies and automations. Their markers are not checked.
	Definitions []File
	// Policies lists, as NAMESPACE:POLICY, the policies that are not in any file. Each is assumed to have an
	// automation.
	Policies []string
	// Namespace is the automation's namespace. By default, the namespaces of the automations in the files are used.
	Namespace string
}

// Report is what Check found.
type Report struct {
	// Markers is the number of markers that Flux will update.
	Markers int
	// Errors are markers that Flux will ignore. Warnings are places that Flux will damage when it rewrites the file.
	Errors, Warnings problem.List
}

// Check evaluates each marker in the files as Flux would, and returns the findings in the Report. It returns an
// error only for invalid options and for files that exceed the limits.
func Check(files []File, options CheckOptions) (Report, error) {
	known, err := newCatalog(slices.Concat(files, options.Definitions), options)
	if err != nil {
		return Report{}, err
	}
	c := checker{catalog: known}
	for _, f := range files {
		isProse := slices.Contains(proseExtensions, strings.ToLower(filepath.Ext(f.Path)))
		isRelevant := mayDeclare(f.Text) || mayHoldMarker(f.Text)
		if isProse || !isRelevant {
			continue
		}
		firstError, firstWarning := len(c.Errors), len(c.Warnings)
		if err := c.checkFile(&f); err != nil {
			return Report{}, err
		}
		sortByLine(c.Errors[firstError:])
		sortByLine(c.Warnings[firstWarning:])
	}
	return c.Report, nil
}

func sortByLine(problems problem.List) {
	slices.SortStableFunc(problems, func(a, b problem.Problem) int { return a.Line - b.Line })
}

// proseExtensions are the extensions of documentation files, in which a marker is only an example.
var proseExtensions = []string{".md", ".markdown", ".mdx", ".rst", ".adoc"}

// intendedMarker matches a comment that was intended as a marker, even if it is malformed. The comment either
// follows a value, or is alone on its line and is neither prose nor commented-out YAML. The key may be empty,
// because a shell can expand $imagepolicy.
var intendedMarker = regexp.MustCompile(`(?i)^\s*[^#\s].*#.*(\$image-?_?policy.*:|imagepolicy\\?["']\s*:|\{\s*(imagepolicy|"")\s*:)|^\s*#+\s*\{?\s*["']?\$image-?_?policy["']?\s*:`)

// mayHoldMarker is a quick check before parsing. It returns false only if the text contains no marker, not even
// one with a misspelt key.
func mayHoldMarker(text string) bool {
	return slices.ContainsFunc([]string{"$image", "$Image", "imagepolicy", "imagePolicy", `{""`}, func(sign string) bool { return strings.Contains(text, sign) })
}

type checker struct {
	*catalog
	Report
}

func (c *checker) checkFile(f *File) error {
	if !f.holdsManifests() {
		for d := range f.documents(&c.Errors) {
			for _, line := range d.markerLines() {
				d.report(line, "%s", wrongFileName)
			}
		}
		return nil
	}
	var unparsed problem.List
	skipReason := whyFluxSkips(f)
	markersBefore := c.Markers
	for d := range f.documents(&unparsed) {
		parsed := d.parse()
		if d.limits.err != nil {
			return unparsed[len(unparsed)-1:]
		}
		d.problems = &c.Errors
		if parsed && mayDeclare(d.body) {
			d.checkDeclarations()
		}
		if skipReason == "" && parsed {
			c.checkMarkers(d)
			continue
		}
		for _, line := range d.markerLines() {
			d.report(line, "%s", cmp.Or(skipReason, "Flux does not read this document, which is not valid YAML; correct it"))
		}
	}
	if mentionsMarkers(f.Text) {
		c.Errors = append(c.Errors, unparsed...)
	}
	if c.Markers > markersBefore {
		c.Warnings = append(c.Warnings, rewriteWarnings(f)...)
	}
	return nil
}

// markerLines returns the numbers of the lines that have an intended marker. It leaves out annotations.
func (d *document) markerLines() (lines []int) {
	s := newSource(d.body)
	for i, start := range s.starts {
		line := s.text[start:s.upTo(start, breaks)]
		if mayHoldMarker(line) && intendedMarker.MatchString(line) && !mayDeclare(line) {
			lines = append(lines, i+1)
		}
	}
	return lines
}

// checkDeclarations reports the annotations that have not been applied.
func (d *document) checkDeclarations() {
	d.reportMisplacedAnnotations()
	for _, root := range unpack(d.roots) {
		o := object{d, root}
		for _, declared := range o.declarations() {
			if n, err := declared.path.find(root); err != nil {
				o.fail(declared.key, "%v", err)
			} else if markerOn(n) != declared.marker.String() {
				o.fail(declared.key, "%s lacks the marker %s, and Flux does not read the annotation; run `fluxfleet-markers apply`", declared.path, declared.marker)
			}
		}
		for _, f := range o.rejectedAnnotations() {
			o.fail(f.key, "a cluster would reject the annotation %s; run `fluxfleet-markers apply`, which removes it", f.key.Value)
		}
	}
}

func (c *checker) checkMarkers(d *document) {
	s := newSource(d.body)
	lines := d.markerLines()
	seen := map[int]bool{}
	for _, root := range d.roots {
		for _, f := range walk(root) {
			if markerOn(f.value) != "" {
				line := s.lineOfMarker(f.value, lines)
				seen[line] = true
				c.checkMarker(d, line, f)
			}
		}
	}
	for _, line := range lines {
		text := s.text[s.lineStart(line):s.upTo(s.lineStart(line), breaks)]
		switch {
		case seen[line]:
		case markerIn(strings.TrimSpace(trailingComment.FindString(text))) == "":
			d.report(line, `Flux cannot read this marker; the comment must be just # {"%s": "NAMESPACE:POLICY"}, with double quotes`, markerKey)
		default:
			d.report(line, "Flux does not see a marker here; put it on the line of a single value, right after it, and not on a key, an alias, a map, a list or inside a block scalar")
		}
	}
}

var trailingComment = regexp.MustCompile(`(?:^|\s)#.*`)

// lineOfMarker returns the line of a value's marker, given the lines that seem to hold one.
func (s source) lineOfMarker(n *yaml.Node, lines []int) int {
	if n.LineComment == "" {
		if i, _ := slices.BinarySearch(lines, n.Line); i > 0 {
			return lines[i-1]
		}
	}
	offset := s.end(n)
	if n.Style&blockStyles != 0 {
		offset, _ = s.content(n)
	}
	line, _ := slices.BinarySearch(s.starts, offset+1)
	return line
}

func (c *checker) checkMarker(d *document, line int, f field) {
	n := f.value
	m, err := parseMarker(markerOn(n))
	if err == nil {
		err = c.checkPolicy(m, d.file)
	}
	if err != nil {
		d.report(line, "%v", err)
		return
	}
	c.Markers++
	warn := func(message string) {
		c.Warnings = append(c.Warnings, d.problemAt(line, message))
	}
	switch part := partHeldBy(f); {
	case n.ShortTag() != "!!str":
		warn(`this value is not a string, and Flux will keep its type, as in "!!float 1.2.3"; put it in quotes`)
	case n.Style&blockStyles != 0:
		warn("Flux will replace this whole block with the image; mark a value on one line")
	case m.part == "" && part != "":
		warn("Flux will write the whole image here; end the marker with :" + part)
	case holdsMoreThan(m.part, n.Value):
		warn("this value is more than a " + m.part + ", and Flux will replace all of it; remove :" + m.part + " from the marker, or give that part a field of its own")
	case m.part == digestPart && c.lacksDigest(m):
		warn("the policy has no digest, so Flux will empty this value; set its digestReflectionPolicy")
	}
}

// partHeldBy returns the part of an image that kustomize and Helm charts conventionally store under a field's key,
// or "" if there is no convention.
func partHeldBy(f field) string {
	switch key := textAt(f.key); {
	case key == "tag" || key == "newTag":
		return tagPart
	case key == "digest":
		return digestPart
	case key == "newName" && get(f.parent, "newTag") != nil, key == "repository" && get(f.parent, "tag") != nil:
		return namePart
	}
	return ""
}

// holdsMoreThan reports whether a value contains more of an image reference than the given part.
func holdsMoreThan(part, value string) bool {
	switch part {
	case namePart:
		return repositoryOf(value) != value
	case tagPart:
		return strings.ContainsAny(value, "/:")
	case digestPart:
		return strings.ContainsAny(value, "/@")
	}
	return false
}
