package markers

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Result is what a command made of some files.
type Result struct {
	// Files are those to write. None that is unchanged is among them, unless it is a stream.
	Files []File
	// Notes are for the user to read.
	Notes problem.List
}

// Apply turns the files' annotations into markers. From previous, which may be empty, it carries over
// the values that Flux wrote. Where a JSON file becomes a YAML file, the result includes the kustomizations
// that list it, also those that were not among the files. It reports every mistake, and then returns no files.
func Apply(files, previous []File) (Result, error) {
	var problems problem.List
	a := applier{previous: readPrevious(previous, &problems), problems: &problems}
	var changed []File
	converted, anyMarked := map[string]bool{}, false
	for _, f := range files {
		if !f.isStream && (!f.holdsManifests() || !concernsMarkers(f.Text)) {
			continue
		}
		text, isMarked := a.apply(&f)
		if anyMarked = anyMarked || isMarked; isMarked && isJSON(f.Path) {
			f.convert(a.problems)
			converted[f.Path] = true
		}
		if f.isStream || isMarked && (text != f.Text || f.wasUTF16 || f.Replaces != "") {
			f.Text = text
			changed = append(changed, f)
		}
	}
	changed = slices.DeleteFunc(changed, func(f File) bool { return converted[f.Path] && f.Replaces == "" })
	notes := a.previous.notes
	changed = followRenames(files, changed, &problems, &notes)
	if len(problems) > 0 {
		return Result{}, problems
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

// apply returns a file's new text, and whether that has any marker.
func (a applier) apply(f *File) (text string, isMarked bool) {
	var result strings.Builder
	result.Grow(len(f.Text) + len(f.Text)/8)
	declared, blocked := false, problem.List{}
	for d := range f.documents(a.problems) {
		if !d.parse() {
			continue
		}
		if mayDeclare(d.body) {
			d.reportStrays()
		}
		if n := d.blocker(); isRawText(n) && (f.isStream || concernsMarkers(d.body)) {
			d.report(n.Line, "it is text, and not a manifest; let the generator print objects, or print the text without quotes, as `jsonnet -S` does")
		} else if n != nil {
			blocked = append(blocked, object{d, n}.problem(n, "it is not a map, nor an array of objects, and so Flux would skip the whole file; move it to another"))
		}
		result.WriteString(d.edit(concernsMarkers(d.body), func(o object) {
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

// isRawText reports a document that is text, or a list of it, as when a generator quotes its own YAML.
func isRawText(n *yaml.Node) bool {
	if list := items(n); len(list) > 0 {
		n = list[0]
	}
	return is(n, yaml.ScalarNode)
}

func (o object) applyDeclarations() {
	markers := map[*yaml.Node]marker{}
	for _, d := range o.declarations() {
		n, err := d.path.find(o.root)
		if err != nil {
			o.fail(d.key, "%v", err)
			continue
		}
		if markerOn(n) != d.marker.String() || !isText(n) {
			f := d.path.own(o.root)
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

// convert moves a JSON file to a name that Flux reads. A file of that name is replaced only if it holds
// one of the same objects, and so is an earlier result.
func (f *File) convert(problems *problem.List) {
	f.Replaces = f.Path
	f.Path = yamlName(f.Path)
	earlier, err := readFile(f.Path)
	if os.IsNotExist(err) {
		return
	}
	var ignored problem.List
	ours := map[identity]bool{}
	for o := range f.objects(&ignored) {
		ours[o.identity()] = true
	}
	for o := range earlier.objects(&ignored) {
		if ours[o.identity()] && strings.Contains(earlier.Text, markerKey) {
			return
		}
	}
	*problems = append(*problems, problem.Problem{File: f.Replaces, Message: "Flux reads no JSON, and " + f.Path + " already holds something else; rename one of them"})
}

// yamlName returns the path that a JSON file has once it is converted.
func yamlName(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ".yaml" }
