package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Locate returns FILE:LINE of the first occurrence of a text, or "" if there is none. A build does not
// report which file an object came from, so this searches the folder and then the whole checkout.
func (f Folder) Locate(text string) (place string) {
	for _, dir := range []string{f.dir(), f.Root} {
		_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, _ error) error {
			if entry == nil || !entry.Type().IsRegular() {
				return nil
			}
			if info, err := entry.Info(); err != nil || info.Size() > maxScannedBytes {
				return nil //nolint:nilerr // the failure is then reported without a line
			}
			content, _ := os.ReadFile(path)
			if before, _, found := strings.Cut(string(content), text); found {
				relative := strings.TrimPrefix(path, f.Root+string(filepath.Separator))
				place = fmt.Sprintf("%s:%d", filepath.ToSlash(relative), 1+strings.Count(before, "\n"))
				return filepath.SkipAll
			}
			return nil
		})
		if place != "" {
			break
		}
	}
	return place
}
