package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const maxCachedSearches = 100_000

// Search returns the first line with a text at or after a place. If there is none, a patch or a generator's file
// may have brought the text, so it searches the folder and then the whole artifact. Each search is made once for all clusters.
func (b *Builder) Search(f Folder, text string, from Place) Place {
	starts := []struct {
		path string
		line int
	}{{filepath.Join(f.Root, from.File), from.Line}, {f.dir(), 1}, {f.Root, 1}}
	if from.File == "" {
		starts = starts[1:]
	}
	for _, start := range starts {
		key := fmt.Sprintf("%q %q %d %q", f.Root, start.path, start.line, text)
		found, _ := b.searches.Get(key, func() (Place, error) { return f.searchBelow(start.path, text, start.line), nil })
		if found.Line > 0 {
			return found
		}
	}
	return from
}

// searchBelow searches a file, or the files in a folder. The result is zero if none has the text.
func (f Folder) searchBelow(start, text string, firstLine int) (found Place) {
	_ = filepath.WalkDir(start, func(path string, _ os.DirEntry, _ error) error {
		if line := searchFile(path, text, firstLine); line > 0 {
			found = Place{File: f.relative(path), Line: line}
			return filepath.SkipAll
		}
		return nil
	})
	return found
}

// searchFile returns the number of the first line with a text, counting from a line, or 0.
func searchFile(path, text string, firstLine int) int {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxScannedBytes {
		return 0
	}
	content, _ := os.ReadFile(path)
	number := 0
	for line := range strings.Lines(string(content)) {
		number++
		if number >= firstLine && strings.Contains(line, text) {
			return number
		}
	}
	return 0
}
