package armtemplate

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Options say how files are found and compiled.
type Options struct {
	// Exclude are patterns of files and folders to skip. Each is matched against the name, and against the path
	// relative to the folder that is loaded.
	Exclude []string
	// Bicep is the compiler. The default is bicep on PATH.
	Bicep string
	// Restore lets Bicep download modules from public registries.
	Restore bool
}

// loader reads files under one root. Its paths are relative to the root, and use forward slashes.
type loader struct {
	Options
	root string
	// used holds the files that other files refer to.
	used map[string]bool
	// scanned holds the Bicep files whose check has begun. The value is true once the check has finished.
	scanned map[string]bool
}

// Load reads the templates in a file or folder below root, in the order of their paths. Nothing outside
// root is read. It is an error if there are none.
func Load(ctx context.Context, root, target string, options Options) (templates []*Template, warnings problem.List, err error) {
	root, err = filepath.Abs(root)
	if err == nil {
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
	downloadFailed := false
	for _, file := range files {
		t, err := l.load(ctx, file, file == target)
		if err != nil && !errors.Is(err, problem.ErrInvalid) {
			return nil, nil, err
		}
		downloadFailed = downloadFailed || errors.Is(err, ErrModuleDownload)
		problems.Include(nil, err)
		if t != nil {
			templates = append(templates, t)
		}
	}
	problems = slices.CompactFunc(problems, func(a, b problem.Problem) bool { return a.String() == b.String() })
	if downloadFailed {
		return nil, nil, moduleDownloadError{problems}
	}
	if len(problems) > 0 {
		return nil, nil, problems
	}
	if len(templates) == 0 {
		return nil, nil, problem.List{{File: target, Message: "there is no ARM template or Bicep file to deploy here; correct the path"}}
	}
	for _, file := range files {
		if isParameterFile(file) && !l.used[file] {
			warnings = append(warnings, problem.Problem{File: file, Message: "no template uses this parameter file; name it x.parameters.json, beside x.json"})
		}
	}
	return templates, warnings, nil
}

// load returns a nil template for a file that is not deployed on its own. A file that the user has named is loaded
// even if it is a module or Bicep's build output.
func (l *loader) load(ctx context.Context, file string, named bool) (*Template, error) {
	var template document
	var err error
	isBuildOutput := isJSON(file) && l.exists(stem(file)+".bicep")
	switch {
	case !named && (l.used[file] || isBuildOutput):
		return nil, nil
	case extension(file) == ".bicepparam":
		return l.compileParameters(ctx, file)
	case extension(file) == ".bicep":
		template, err = l.compile(ctx, file)
	default:
		template, err = l.readJSON(file)
	}
	if err != nil {
		return nil, err
	}
	if _, isTemplate := schemaOf(template); !isTemplate {
		return nil, nil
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
			return nil, problem.List{{File: other, Message: found.name + " is for the same template; keep one"}}
		}
		l.used[other] = true
		d, err := l.readJSON(other)
		if err != nil {
			return nil, err
		}
		found = &d
	}
	return found, nil
}
