package diff

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// largestManifest bounds the files that are read only to be searched.
const largestManifest = 32 << 20

func isYAML(path string) bool {
	extension := filepath.Ext(path)
	return extension == ".yaml" || extension == ".yml" || filepath.Base(path) == "Kustomization"
}

// checkAliases refuses a file that kustomize would expand beyond the memory of this process.
func checkAliases(path string, content []byte) error {
	if err := yamlfile.CheckAliases(content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// checkAliasesIn checks a folder before Flux's generator, which reads it without our file system, does.
func checkAliasesIn(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !isYAML(path) {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() > largestManifest {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return checkAliases(path, content)
	})
}
