package armtemplate

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

// Options say how files are found and compiled.
type Options struct {
	// Exclude are patterns of files and folders to leave out. Each is tried on the name, and on the path
	// below the folder.
	Exclude []string
	// Bicep is the compiler. The default is bicep on PATH.
	Bicep string
	// Restore lets Bicep download modules from public registries.
	Restore bool
}

// loader reads below one root. Its paths are from there, with slashes.
type loader struct {
	Options
	root string
	// used holds the files that others refer to, and scanned the Bicep files whose check has begun or, if
	// true, finished.
	used, scanned map[string]bool
}

// Load reads the templates in a file or folder below root, in the order of their paths. Nothing outside
// root is read. It is an error if there are none.
func Load(ctx context.Context, root, target string, options Options) (templates []*Template, warnings problem.List, err error) {
	if root, err = filepath.Abs(root); err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, nil, problem.Errorf("%v; correct the path", err)
	}
	l := &loader{options, root, map[string]bool{}, map[string]bool{}}
	target = path.Clean(filepath.ToSlash(target))
	if extension(target) == ".bicep" && l.exists(stem(target)+".bicepparam") {
		target = stem(target) + ".bicepparam"
	}
	files, err := l.list(target)
	if err != nil {
		return nil, nil, err
	}
	var problems problem.List
	for _, file := range files {
		if isBicep(file) {
			problems.Include(nil, l.scan(file))
		}
	}
	if len(problems) > 0 {
		return nil, nil, problems
	}
	for _, file := range files {
		t, err := l.load(ctx, file, file == target)
		if err != nil && !errors.Is(err, problem.ErrInvalid) {
			return nil, nil, err
		}
		if problems.Include(nil, err); t != nil {
			templates = append(templates, t)
		}
	}
	if len(problems) > 0 {
		return nil, nil, slices.CompactFunc(problems, func(a, b problem.Problem) bool { return a.String() == b.String() })
	}
	if len(templates) == 0 {
		return nil, nil, problem.List{{File: target, Message: "there is no ARM template or Bicep file to deploy here; correct the path"}}
	}
	for _, file := range files {
		if isParameterFile(file) && !l.used[file] {
			warnings = append(warnings, problem.Problem{File: file, Message: "no template takes this parameter file; name it x.parameters.json, beside x.json"})
		}
	}
	return templates, warnings, nil
}

func extension(file string) string { return strings.ToLower(path.Ext(file)) }

func stem(file string) string { return strings.TrimSuffix(file, path.Ext(file)) }

func isBicep(file string) bool {
	return extension(file) == ".bicep" || extension(file) == ".bicepparam"
}

func isJSON(file string) bool { return extension(file) == ".json" || extension(file) == ".jsonc" }

func isParameterFile(file string) bool {
	return isJSON(file) && strings.Contains(strings.ToLower(path.Base(file)), "parameters.")
}

// locate returns where a path leads, if that is below the root.
func (l *loader) locate(file string) (string, error) {
	outside := problem.List{{File: file, Message: "this leads out of the repository; keep all that a deployment reads inside it"}}
	if !filepath.IsLocal(file) {
		return "", outside
	}
	real, err := filepath.EvalSymlinks(filepath.Join(l.root, file))
	if err != nil {
		return "", problem.List{{File: file, Message: "there is no such file or folder, or it is a broken link; create it or correct the path"}}
	}
	if below, err := filepath.Rel(l.root, real); err != nil || !filepath.IsLocal(below) {
		return "", outside
	}
	return real, nil
}

func (l *loader) exists(file string) bool {
	_, err := os.Lstat(filepath.Join(l.root, file))
	return err == nil
}

func (l *loader) read(file string) (string, error) {
	real, err := l.locate(file)
	if err != nil {
		return "", err
	}
	text, err := textfile.Read(real, largestFile)
	if err != nil {
		return "", problem.List{{File: file, Message: strings.ReplaceAll(err.Error(), real, "it")}}
	}
	return text, nil
}

// list returns the JSON and Bicep files at or below a path.
func (l *loader) list(target string) (files []string, err error) {
	seen := map[string]bool{}
	var visit func(file string) error
	visit = func(file string) error {
		real, err := l.locate(file)
		if err != nil {
			return err
		}
		if info, err := os.Stat(real); err != nil {
			return err
		} else if !info.IsDir() {
			if isJSON(file) || isBicep(file) {
				files = append(files, file)
			}
			if len(files) > mostFiles {
				return problem.List{{File: target, Message: "it holds more than 1,000 JSON and Bicep files; name a smaller folder, or use --exclude"}}
			}
			return nil
		}
		if seen[real] { // a link has led here again
			return nil
		}
		seen[real] = true
		children, err := os.ReadDir(real)
		for _, child := range children {
			if inner := path.Join(file, child.Name()); !l.leavesOut(target, inner, child) {
				err = cmp.Or(err, visit(inner))
			}
		}
		return err
	}
	return files, visit(target)
}

func (l *loader) leavesOut(target, file string, entry fs.DirEntry) bool {
	name := entry.Name()
	if strings.HasPrefix(name, ".") || !entry.Type().IsRegular() && (strings.EqualFold(name, "modules") || name == "node_modules") {
		return true
	}
	return slices.ContainsFunc(l.Exclude, func(pattern string) bool {
		byName, _ := path.Match(path.Clean(pattern), name)
		byPath, _ := path.Match(path.Clean(pattern), strings.TrimPrefix(file, target+"/"))
		return byName || byPath
	})
}

// load returns nothing for a file that is not deployed on its own.
func (l *loader) load(ctx context.Context, file string, named bool) (*Template, error) {
	var template document
	var err error
	switch {
	case !named && (l.used[file] || isJSON(file) && l.exists(stem(file)+".bicep")): // the second is what Bicep once built
		return nil, nil
	case extension(file) == ".bicepparam":
		return l.compileParameters(ctx, file)
	case extension(file) == ".bicep":
		template, err = l.compile(ctx, file)
	default:
		template, err = l.readJSON(file)
	}
	if _, isTemplate := schemaOf(template); err != nil || !isTemplate {
		return nil, err
	}
	parameters, err := l.parametersOf(file)
	if err != nil {
		return nil, err
	}
	return newTemplate(file, template, parameters)
}

func (l *loader) readJSON(file string) (document, error) {
	text, err := l.read(file)
	if err != nil {
		return document{}, err
	}
	return parse(file, text)
}

// parametersOf reads the parameter file beside a template, if there is one.
func (l *loader) parametersOf(file string) (*document, error) {
	siblings, err := os.ReadDir(filepath.Join(l.root, path.Dir(file)))
	if err != nil {
		return nil, err
	}
	var found *document
	for _, sibling := range siblings {
		other := path.Join(path.Dir(file), sibling.Name())
		if !isJSON(other) || !strings.EqualFold(stem(other), stem(file)+".parameters") {
			continue
		}
		if found != nil {
			return nil, problem.List{{File: other, Message: found.name + " is there too; keep one"}}
		}
		d, err := l.readJSON(other)
		if l.used[other], found = true, &d; err != nil {
			return nil, err
		}
	}
	return found, nil
}
