package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
)

// treePlan says how source-controller turns a download into an artifact.
type treePlan struct {
	// Download is the folder with the commit's or the layer's files.
	Download string
	// Sparse lists the only folders to check out, if it lists any.
	Sparse   []string
	Includes []inclusion
	// Ignore is the source's spec.ignore. Unfiltered skips it, and the .sourceignore files.
	Ignore     string
	Unfiltered bool
}

// inclusion copies a part of another artifact.
type inclusion struct{ Dir, From, To string }

// tree is a folder of hard links to downloaded files.
type tree struct {
	dir string
	// copiedFrom holds the origin of each file that an ArtifactGenerator has copied.
	copiedFrom map[string]string
}

func (s *Store) makeTree(plan treePlan) (tree, error) {
	return s.trees.Get(Key(plan), func() (tree, error) {
		files, err := s.assemble(plan)
		if err != nil {
			return tree{}, err
		}
		isIgnored := func(string, bool) bool { return false }
		if !plan.Unfiltered {
			isIgnored, err = ignoreRules(files, plan.Ignore)
			if err != nil {
				return tree{}, err
			}
		}
		dir, err := s.newDir()
		if err != nil {
			return tree{}, err
		}
		return tree{dir: dir}, linkAll(files, dir, isIgnored)
	})
}

// assemble returns a folder with the files of a sparse checkout, and those that it includes.
func (s *Store) assemble(plan treePlan) (string, error) {
	if len(plan.Sparse) == 0 && len(plan.Includes) == 0 {
		return plan.Download, nil
	}
	dir, err := s.newDir()
	if err != nil {
		return "", err
	}
	isOutside := func(path string, isDir bool) bool {
		// Flux's Git library compares prefixes, so the folder "app" brings "apps" along.
		isListed := slices.ContainsFunc(plan.Sparse, func(prefix string) bool { return strings.HasPrefix(path, strings.TrimPrefix(prefix, "./")) })
		return len(plan.Sparse) > 0 && (isDir || !isListed)
	}
	if err := linkAll(plan.Download, dir, isOutside); err != nil {
		return "", err
	}
	for _, include := range plan.Includes {
		from, to := join(include.Dir, include.From), join(dir, include.To)
		if _, err := os.Stat(from); err != nil {
			return "", Defectf("the repository that it includes has no %s; correct fromPath", include.From)
		}
		if err := linkAll(from, to, func(string, bool) bool { return false }); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// join returns a path below a folder, whatever the relative path is.
func join(dir, path string) string { return filepath.Join(dir, filepath.Clean("/"+path)) }

// ignoreRules returns source-controller's filter for a folder. Flux's default rules, such as the one for images,
// apply only while there are no others.
func ignoreRules(dir, ignore string) (func(path string, isDir bool) bool, error) {
	if err := removeIgnoreLinks(dir); err != nil {
		return nil, err
	}
	patterns, err := sourceignore.LoadIgnorePatterns(dir, nil)
	if err != nil {
		return nil, err
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(ignore), nil)...)
	matcher := sourceignore.NewDefaultMatcher(nil, nil)
	if len(patterns) > 0 {
		matcher = sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
	}
	return func(path string, isDir bool) bool { return matcher.Match(strings.Split(path, "/"), isDir) }, nil
}

// removeIgnoreLinks removes each .sourceignore that is a link out of the folder, to a file of this machine.
func removeIgnoreLinks(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != sourceignore.IgnoreFile || entry.Type()&fs.ModeSymlink == 0 {
			return err
		}
		if _, err := root.Stat(path); err != nil {
			return root.RemoveAll(path)
		}
		return nil
	})
}

// linkAll reproduces a file or a folder, without symbolic links and without what a function leaves out. That gets
// paths from the folder, with slashes. A folder that is left out may still have files that are not.
func linkAll(from, to string, leavesOut func(path string, isDir bool) bool) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, err := filepath.Rel(from, path)
		switch {
		case err != nil || relative != "." && leavesOut(filepath.ToSlash(relative), entry.IsDir()):
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, relative), 0o700)
		case entry.Type().IsRegular():
			return link(path, filepath.Join(to, relative))
		default:
			return nil
		}
	})
}

// link makes a hard link, in place of any file that is there.
func link(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	_ = os.Remove(to) // Link reports what is still in the way
	return os.Link(from, to)
}
