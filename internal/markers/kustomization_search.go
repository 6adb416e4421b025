package markers

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// kustomizationNames are the file names that kustomize looks for in a folder.
var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomization(path string) bool {
	return slices.Contains(kustomizationNames, filepath.Base(path))
}

// findKustomizations returns the kustomizations that may list the given files, which are identified by their real
// paths. A kustomization that is among the known files is taken from there, using the first entry for its path.
// The others are read from disk.
func findKustomizations(known []File, listed map[string]bool, notes *problem.List) []File {
	var found []File
	seen := map[string]bool{}
	for _, f := range known {
		if isKustomization(f.Path) && !seen[realPath(f.Path)] {
			seen[realPath(f.Path)] = true
			found = append(found, f)
		}
	}
	for _, path := range kustomizationPaths(listed) {
		info, err := os.Stat(path)
		if seen[path] || err != nil || !info.Mode().IsRegular() {
			continue
		}
		seen[path] = true
		f, err := readFile(displayPath(path))
		if err != nil {
			notes.Add(nil, "a kustomization cannot be read (%v); if it lists a renamed file, change it yourself", err)
			continue
		}
		found = append(found, f)
	}
	return found
}

// kustomizationPaths returns the places to look for kustomizations that list some files. Flux lets a
// kustomization list any file of its repository, so that is the whole Git work tree. Outside one, it is
// each file's folder and the folders above it.
func kustomizationPaths(listed map[string]bool) []string {
	var paths []string
	visited := map[string]bool{}
	for _, file := range slices.Sorted(maps.Keys(listed)) {
		// The root is its own parent, and so ends the loop.
		for dir := filepath.Dir(file); !visited[dir]; dir = filepath.Dir(dir) {
			visited[dir] = true
			if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
				paths = append(paths, kustomizationsBelow(dir)...)
				break
			}
			for _, name := range kustomizationNames {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

// kustomizationsBelow follows no links to folders, and skips a folder that cannot be read.
func kustomizationsBelow(root string) []string {
	var paths []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if isKustomization(path) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// realPath returns an absolute path with the links among its folders resolved. The file itself need not
// exist, and may be a link.
func realPath(path string) string {
	dir, name := filepath.Split(path)
	if !filepath.IsAbs(dir) {
		// Not filepath.Join, which would apply a .. before the link that precedes it.
		dir = workingDir() + string(filepath.Separator) + dir
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return filepath.Join(dir, name)
}

// displayPath returns a real path relative to the working directory, if it is below that.
func displayPath(path string) string {
	relative, err := filepath.Rel(workingDir(), path)
	if err != nil || !filepath.IsLocal(relative) {
		return path
	}
	return relative
}

// workingDir returns the working directory with its links resolved, or . if that fails.
func workingDir() string {
	dir, err := os.Getwd()
	if err != nil {
		return "."
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "."
	}
	return resolved
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}
