package markers

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Result is the outcome of processing some files.
type Result struct {
	// Files are the files to write. An unchanged file is left out, unless it is a stream.
	Files []File
	// Notes are informational messages for the user.
	Notes problem.List
}

// Apply turns the files' annotations into markers. It carries over the values that Flux wrote from the previous
// files, if there are any. When a JSON file becomes a YAML file, the result also includes the updated
// kustomizations that list it, even if they were not among the files. If there are errors, Apply reports all of
// them and returns no files.
func Apply(files, previous []File) (Result, error) {
	var problems problem.List
	a := applier{previous: readPrevious(previous, &problems), problems: &problems}
	var changed []File
	converted := map[string]bool{}
	anyMarked := false
	for _, f := range files {
		if !f.isStream && (!f.holdsManifests() || !mentionsMarkers(f.Text)) {
			continue
		}
		text, isMarked := a.apply(&f)
		anyMarked = anyMarked || isMarked
		if isMarked && isJSON(f.Path) {
			f.convert(a.problems)
			converted[f.Path] = true
		}
		differsOnDisk := text != f.Text || f.wasUTF16 || f.Replaces != ""
		if f.isStream || isMarked && differsOnDisk {
			f.Text = text
			changed = append(changed, f)
		}
	}
	// The conversion of a JSON file replaces the YAML file that an earlier run made from it.
	changed = slices.DeleteFunc(changed, func(f File) bool { return converted[f.Path] && f.Replaces == "" })
	notes := a.previous.notes
	changed = followRenames(files, changed, &problems, &notes)
	if len(problems) > 0 {
		// A file that is also among the previous files is parsed twice.
		return Result{}, problems.Distinct()
	}
	if !anyMarked {
		notes.Add(nil, "no object declares a marker, so Flux will update nothing; add the annotation %s. In a folder, only .yaml, .yml, .json and Kustomization files count", Annotation)
	}
	return Result{changed, notes}, nil
}

type applier struct {
	previous *previous
	problems *problem.List
}

// apply returns a file's new text, and whether that text has any marker.
func (a applier) apply(f *File) (text string, isMarked bool) {
	var result strings.Builder
	result.Grow(len(f.Text) + len(f.Text)/8)
	declared := false
	// Documents that make Flux skip the file are errors only if the file declares a marker.
	var blocked problem.List
	for d := range f.documents(a.problems) {
		if !d.parse() {
			continue
		}
		if mayDeclare(d.body) {
			d.reportMisplacedAnnotations()
		}
		n := d.nonMapValue()
		if isRawString(n) && (f.isStream || mentionsMarkers(d.body)) {
			d.report(n.Line, "this document is a string, not a manifest; make the generator print objects, or print the string without quotes, as `jsonnet -S` does")
		} else if n != nil {
			blocked = append(blocked, object{d, n}.problem(n, "it is not a map or an array of objects, so Flux would skip the whole file; move it to another file"))
		}
		result.WriteString(d.edit(mentionsMarkers(d.body), func(o object) {
			declared = declared || len(o.declaringAnnotations()) > 0
			o.applyDeclarations()
			a.previous.carryInto(o)
		}))
	}
	if declared {
		*a.problems = append(*a.problems, blocked...)
	}
	return result.String(), declared || !isJSON(f.Path) && strings.Contains(f.Text, markerKey)
}

// isRawString reports whether a document is a string or a list of strings, as when a generator quotes its YAML
// output.
func isRawString(n *yaml.Node) bool {
	if list := items(n); len(list) > 0 {
		n = list[0]
	}
	return is(n, yaml.ScalarNode)
}

// applyDeclarations adds the markers that the object's annotations declare, and removes the annotations that a
// cluster would reject.
func (o object) applyDeclarations() {
	markers := map[*yaml.Node]marker{}
	for _, d := range o.declarations() {
		n, err := d.path.find(o.root)
		if err != nil {
			o.fail(d.key, "%v", err)
			continue
		}
		if markerOn(n) != d.marker.String() || !isString(n) {
			f := d.path.editableField(o.root)
			f.mark(d.marker)
			n = f.value
		}
		if other := cmp.Or(markers[n], d.marker); other != d.marker {
			o.fail(d.key, "%s is given both %s and %s; keep one", d.path, other, d.marker)
		}
		markers[n] = d.marker
	}
	o.removeAnnotations(o.rejectedAnnotations())
}
