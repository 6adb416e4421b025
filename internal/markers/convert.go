package markers

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// convert renames a JSON file to .yaml, so that Flux reads it. An existing file with that name is replaced only if
// it has markers and one of the same objects, which identifies it as the result of an earlier run.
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
	*problems = append(*problems, problem.Problem{File: f.Replaces, Message: "Flux does not read JSON files, and " + f.Path + " already exists with other content; rename one of them"})
}

// yamlName returns the path that a JSON file has once it is converted.
func yamlName(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ".yaml" }
