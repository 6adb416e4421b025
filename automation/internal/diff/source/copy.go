package source

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/fluxcd/pkg/tar"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"
)

const (
	globCharacters = "*?[]"
	// maxExtractedBytes limits what one archive may unpack to.
	maxExtractedBytes = 100 << 20
)

// copyRule is one copy operation of an ArtifactGenerator.
type copyRule struct {
	From, To, Strategy string
	Exclude            []string
}

// copier carries out one copyRule.
type copier struct {
	copyRule
	input Artifact
	files fs.FS
	to    tree
	// base is the folder from which the Exclude patterns count, besides the source's root.
	base string
}

func (rule copyRule) apply(inputs map[string]Artifact, to tree) error {
	input, pattern, err := splitSource(rule.From, inputs)
	if err != nil {
		return err
	}
	c := copier{copyRule: rule, input: input, files: os.DirFS(input.Dir), to: to}
	destination := strings.TrimPrefix(rule.To, "@artifact/")
	if strings.ContainsAny(pattern, globCharacters) {
		return c.copyMatches(pattern, destination)
	}
	return c.copyOne(path.Clean(pattern), destination)
}

// copyOne copies a file or a folder as cp does.
func (c copier) copyOne(source, destination string) error {
	info, err := fs.Stat(c.files, source)
	if err != nil {
		return c.nothingToCopy()
	}
	existing, err := os.Stat(join(c.to.dir, destination))
	isIntoFolder := info.IsDir() || strings.HasSuffix(c.To, "/") || err == nil && existing.IsDir()
	switch {
	case !info.IsDir() && c.excludes(source):
		return nil
	case c.Strategy == "Extract":
		return c.extract(source, destination)
	case isIntoFolder:
		destination = path.Join(destination, path.Base(source))
	}
	c.base = source
	return c.copy(source, destination)
}

// copyMatches copies what a pattern matches. Each match keeps its whole path, except under FOLDER/**.
func (c copier) copyMatches(pattern, destination string) error {
	glob := fs.Glob // to this, ** is the same as *
	if c.Strategy == "Extract" {
		glob = func(files fs.FS, pattern string) ([]string, error) { return doublestar.Glob(files, pattern) }
	}
	matches, _ := glob(c.files, pattern) // a malformed pattern matches nothing
	c.base = path.Dir(pattern[:strings.IndexAny(pattern, globCharacters)])
	matches = slices.DeleteFunc(matches, c.excludes)
	if len(matches) == 0 {
		return c.nothingToCopy()
	}
	folder, isWholeFolder := strings.CutSuffix(pattern, "/**")
	for _, match := range matches {
		var err error
		switch {
		case c.Strategy == "Extract" && isArchive(match):
			err = c.extract(match, destination)
		case c.Strategy == "Extract":
		case isWholeFolder:
			err = c.copy(match, path.Join(destination, strings.TrimPrefix(match, folder+"/")))
		default:
			err = c.copy(match, path.Join(destination, match))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c copier) nothingToCopy() error {
	return Defectf("%s matches no file; add one, or correct the path", c.From)
}

func (c copier) excludes(file string) bool {
	candidates := []string{file, strings.TrimPrefix(file, c.base+"/")}
	return slices.ContainsFunc(c.Exclude, func(pattern string) bool {
		matches := func(name string) bool { return doublestar.MatchUnvalidated(pattern, name) }
		return slices.ContainsFunc(candidates, matches) || !strings.Contains(pattern, "/") && matches(path.Base(file))
	})
}

// copy copies a file, or a folder with all that it holds. Only a file that was named or matched itself is merged.
func (c copier) copy(source, destination string) error {
	return fs.WalkDir(c.files, source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := path.Join(destination, strings.TrimPrefix(path.Join("/", file), path.Join("/", source)))
		target = strings.TrimPrefix(target, "/")
		isExcluded := file != source && c.excludes(file)
		_, isOverwritten := c.to.copiedFrom[target]
		switch {
		case isExcluded && entry.IsDir():
			return fs.SkipDir
		case isExcluded:
			return nil
		case entry.IsDir():
			return os.MkdirAll(join(c.to.dir, target), 0o700)
		}
		c.to.copiedFrom[target] = c.input.Describe(file)
		if isOverwritten && file == source && c.Strategy == "Merge" {
			return c.merge(join(c.input.Dir, file), join(c.to.dir, target))
		}
		return link(join(c.input.Dir, file), join(c.to.dir, target))
	})
}

// merge merges a YAML file into another as Helm merges values.
func (c copier) merge(source, target string) error {
	merged := map[string]any{}
	for _, file := range []string{target, source} {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		values, err := loader.LoadValues(bytes.NewReader(content))
		if err != nil {
			return Defectf("%s cannot be merged into %s: %v", c.From, c.To, err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	content, err := yaml.Marshal(merged)
	if err != nil {
		return err
	}
	// The target is a hard link, so writing to it would change its source too.
	if err := os.Remove(target); err != nil {
		return err
	}
	return os.WriteFile(target, content, 0o600)
}

func isArchive(file string) bool {
	return strings.HasSuffix(strings.ToLower(file), ".tar.gz") || strings.HasSuffix(strings.ToLower(file), ".tgz")
}

func (c copier) extract(source, destination string) error {
	archive, err := c.files.Open(source)
	if err != nil {
		return err
	}
	defer archive.Close()
	// Unpacking into the artifact itself could write through a hard link.
	unpacked, err := os.MkdirTemp(c.to.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(unpacked)
	if err := tar.Untar(archive, unpacked, tar.WithSkipSymlinks(), tar.WithMaxUntarSize(maxExtractedBytes)); err != nil {
		return Unreadablef("%s cannot be extracted: %v", source, err)
	}
	fromArchive := copier{input: Artifact{Dir: unpacked, label: c.input.Describe(source)}, files: os.DirFS(unpacked), to: c.to}
	return fromArchive.copy(".", destination)
}
