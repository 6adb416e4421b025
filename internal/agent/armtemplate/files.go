package armtemplate

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

func extension(file string) string { return strings.ToLower(path.Ext(file)) }

func stem(file string) string { return strings.TrimSuffix(file, path.Ext(file)) }

func isBicep(file string) bool {
	return extension(file) == ".bicep" || extension(file) == ".bicepparam"
}

func isJSON(file string) bool { return extension(file) == ".json" || extension(file) == ".jsonc" }

func isParameterFile(file string) bool {
	return isJSON(file) && strings.Contains(strings.ToLower(path.Base(file)), "parameters.")
}

// locate resolves a path's symbolic links, and fails if the result is outside the root.
func (l *loader) locate(file string) (string, error) {
	outside := problem.List{{File: file, Message: "this leads out of the repository; keep every file that a deployment reads inside it"}}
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
	text, err := textfile.Read(real, maxFileSize)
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
		info, err := os.Stat(real)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			if isJSON(file) || isBicep(file) {
				files = append(files, file)
			}
			if len(files) > maxFiles {
				return problem.List{{File: target, Message: "the folder has more than 1,000 JSON and Bicep files; name a smaller folder, or use --exclude"}}
			}
			return nil
		}
		if seen[real] { // reached again through a symbolic link
			return nil
		}
		seen[real] = true
		children, err := os.ReadDir(real)
		if err != nil {
			return err
		}
		for _, child := range children {
			inner := path.Join(file, child.Name())
			if l.skips(target, inner, child) {
				continue
			}
			if err := visit(inner); err != nil {
				return err
			}
		}
		return nil
	}
	err = visit(target)
	return files, err
}

func (l *loader) skips(target, file string, entry fs.DirEntry) bool {
	name := entry.Name()
	isModuleFolder := !entry.Type().IsRegular() && (strings.EqualFold(name, "modules") || name == "node_modules")
	if strings.HasPrefix(name, ".") || isModuleFolder {
		return true
	}
	return slices.ContainsFunc(l.Exclude, func(pattern string) bool {
		byName, _ := path.Match(path.Clean(pattern), name)
		byPath, _ := path.Match(path.Clean(pattern), strings.TrimPrefix(file, target+"/"))
		return byName || byPath
	})
}
