package folder

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// maxScannedBytes is the size of the largest file that is scanned for aliases or searched for a text.
const maxScannedBytes = 32 << 20

func isYAML(path string) bool {
	extension := filepath.Ext(path)
	return extension == ".yaml" || extension == ".yml" || filepath.Base(path) == "Kustomization"
}

// checkAliases rejects a file whose YAML aliases kustomize would expand until this process runs out of memory.
func checkAliases(path string, content []byte) error {
	if err := yamlfile.CheckAliases(content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// checkAliasesIn checks every YAML file in a folder. It must run before Flux's generator, which reads
// the disk directly rather than through files.
func checkAliasesIn(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !isYAML(path) {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() > maxScannedBytes {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return checkAliases(path, content)
	})
}
