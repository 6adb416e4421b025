package markers

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// The fields of a kustomization that name files. A * stands for each item of a list.
var (
	// objectFields name files whose objects are loaded, and so must not name one twice.
	objectFields = []string{"resources.*", "bases.*", "generators.*", "transformers.*", "validators.*"}
	// settingFields name other files that kustomize parses, and that may therefore be either YAML or JSON.
	settingFields = []string{
		"patches.*.path", "patchesStrategicMerge.*", "patchesJson6902.*.path", "replacements.*.path", "crds.*",
		"configurations.*", "openapi.path", "helmCharts.*.valuesFile", "helmCharts.*.additionalValuesFiles.*",
	}
	// dataFields name files whose name and text go into a ConfigMap or Secret as they are.
	dataFields = []string{"configMapGenerator.*.files.*", "secretGenerator.*.files.*"}
)

// renames are the JSON files that are about to become YAML files.
type renames struct {
	// oldPaths holds their real paths, and oldNames their names without the folder.
	oldPaths, oldNames map[string]bool
	problems, notes    *problem.List
}

// followRenames takes the files that a command read and those that it will write. It returns the latter,
// together with every kustomization that lists a renamed file, edited to list the new name.
//
// The kustomizations come first. If writing stops half-way, the JSON files that remain are then converted
// by the next run, and no old name is left behind.
func followRenames(read, changed []File, problems, notes *problem.List) []File {
	r := renames{oldPaths: map[string]bool{}, oldNames: map[string]bool{}, problems: problems, notes: notes}
	for _, f := range changed {
		if f.Replaces != "" {
			r.oldPaths[realPath(f.Replaces)] = true
			r.oldNames[filepath.Base(f.Replaces)] = true
		}
	}
	if len(r.oldPaths) == 0 {
		return changed
	}

	var edited []File
	editedPaths := map[string]bool{}
	for _, f := range findKustomizations(slices.Concat(changed, read), r.oldPaths, notes) {
		text := r.editFile(&f)
		if text != f.Text {
			f.Text = text
			edited = append(edited, f)
			editedPaths[f.Path] = true
		}
	}
	others := slices.DeleteFunc(changed, func(f File) bool { return editedPaths[f.Path] })
	return append(edited, others...)
}

// editFile returns a kustomization's text with the new names.
func (r renames) editFile(f *File) string {
	var text strings.Builder
	for d := range f.documents(r.problems) {
		text.WriteString(d.head)
		text.WriteString(r.editDocument(d))
	}
	return text.String()
}

// editDocument returns a document's body with the new names. It replaces only their extensions in the text,
// so the layout stays even where the kustomization is written as JSON.
func (r renames) editDocument(d *document) string {
	root, err := parseYAML(d.body)
	if root != nil {
		limits := newLimits(d.file)
		limits.measure(root, 0)
		err = limits.err
	}
	if err != nil {
		r.noteUnparsed(d)
		return d.body
	}
	r.rejectGeneratorData(d, root)
	r.rejectDuplicates(d, root)

	// From the last to the first, so that an edit does not move the entries that are still to come.
	listed := r.listedIn(d, root, slices.Concat(objectFields, settingFields))
	body := d.body
	original := newSource(d.body)
	for _, n := range slices.Backward(listed) {
		start, _ := original.content(n)
		extension := filepath.Ext(n.Value)
		if i := strings.LastIndex(d.body[start:original.end(n)], extension); i >= 0 {
			body = body[:start+i] + ".yaml" + body[start+i+len(extension):]
		}
	}
	r.verify(d, body, root, listed)
	return body
}

// verify reads an edited body back. It reports an entry that did not get its new name, and notes the others.
func (r renames) verify(d *document, body string, root *yaml.Node, listed []*yaml.Node) {
	if len(listed) == 0 {
		return
	}
	oldValues := map[*yaml.Node]string{}
	for _, n := range listed {
		oldValues[n] = n.Value
		n.Value = yamlName(n.Value)
	}
	if isLink(d.file.Path) {
		n := listed[0]
		d.report(n.Line, "%s becomes %s, but this kustomization is a symbolic link, which other folders may share; change the entry yourself, and run this again", oldValues[n], n.Value)
		return
	}
	if found := firstDifferenceFromText(root, body); found != nil {
		n := listed[max(slices.Index(listed, resolve(found.node)), 0)]
		d.report(n.Line, "%s becomes %s, but this entry cannot be rewritten; change it yourself, and run this again", oldValues[n], n.Value)
		return
	}
	for _, n := range listed {
		r.note(d, n.Line, oldValues[n]+" becomes "+n.Value)
	}
}

// rejectGeneratorData reports each renamed file that a ConfigMap or Secret is made from.
func (r renames) rejectGeneratorData(d *document, root *yaml.Node) {
	for _, n := range scalarsAt(root, dataFields) {
		file := n.Value
		if _, afterKey, hasKey := strings.Cut(file, "="); hasKey {
			file = afterKey
		}
		if r.includes(d, file) {
			d.report(n.Line, "%s is used as data here, which converting it to YAML would change; list a copy that declares no markers, or leave the file out of this command", file)
		}
	}
}

// rejectDuplicates reports each renamed file that is listed under its new name too.
func (r renames) rejectDuplicates(d *document, root *yaml.Node) {
	listed := map[string]bool{}
	for _, n := range scalarsAt(root, objectFields) {
		listed[filepath.Clean(n.Value)] = true
	}
	for _, n := range r.listedIn(d, root, objectFields) {
		if listed[filepath.Clean(yamlName(n.Value))] {
			d.report(n.Line, "%s becomes %s, which is listed already; remove this entry, and run this again", n.Value, yamlName(n.Value))
		}
	}
}

// noteUnparsed adds a note if a kustomization that cannot be parsed mentions a renamed file. This is not an error,
// because such a kustomization is usually a template, and the name may refer to a file in another folder.
func (r renames) noteUnparsed(d *document) {
	for _, name := range slices.Sorted(maps.Keys(r.oldNames)) {
		if before, _, mentions := strings.Cut(d.body, name); mentions {
			line := strings.Count(before, "\n") + 1
			r.note(d, line, "this kustomization cannot be parsed, and it mentions "+name+"; if that is the renamed file, change it to "+yamlName(name))
		}
	}
}

func (r renames) note(d *document, line int, message string) {
	*r.notes = append(*r.notes, d.problemAt(line, message))
}

// listedIn returns the entries of some fields that name a renamed file, each once and in the text's order.
func (r renames) listedIn(d *document, root *yaml.Node, fields []string) []*yaml.Node {
	listed := slices.DeleteFunc(scalarsAt(root, fields), func(n *yaml.Node) bool { return !r.includes(d, n.Value) })
	slices.SortFunc(listed, func(a, b *yaml.Node) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return slices.Compact(listed)
}

// includes reports whether a path in a kustomization leads to a renamed file.
func (r renames) includes(d *document, listed string) bool {
	if !r.oldNames[filepath.Base(listed)] {
		return false
	}
	if !filepath.IsAbs(listed) {
		listed = filepath.Join(filepath.Dir(realPath(d.file.Path)), listed)
	}
	return r.oldPaths[realPath(listed)]
}

// scalarsAt returns the scalars that some fields hold, with aliases resolved.
func scalarsAt(root *yaml.Node, fields []string) []*yaml.Node {
	var scalars []*yaml.Node
	for _, field := range fields {
		scalars = append(scalars, scalarsBelow(root, strings.Split(field, "."))...)
	}
	return scalars
}

func scalarsBelow(n *yaml.Node, keys []string) []*yaml.Node {
	switch {
	case len(keys) == 0 && is(n, yaml.ScalarNode):
		return []*yaml.Node{resolve(n)}
	case len(keys) == 0:
		return nil
	case keys[0] != "*":
		return scalarsBelow(get(n, keys[0]), keys[1:])
	}
	var scalars []*yaml.Node
	for _, item := range items(n) {
		scalars = append(scalars, scalarsBelow(item, keys[1:])...)
	}
	return scalars
}
