package folder

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A plan builds two revisions, in which most folders are the same. Kustomize's result depends only on the files that
// it reads, so a run is reused wherever those have the same contents.

// digest identifies the content of a file. It is zero for a path that cannot be read.
type digest [sha256.Size]byte

func digestOf(content []byte, err error) digest {
	if err != nil {
		return digest{}
	}
	return sha256.Sum256(content)
}

// pastRun is a run of kustomize that succeeded.
type pastRun struct {
	// reads holds each path that it tried to read from the disk, from the artifact's root.
	reads     map[string]digest
	manifests []Manifest
}

// holdsIn reports whether an artifact has what the run read, and lacks what it did not find.
func (r pastRun) holdsIn(root string) bool {
	for path, read := range r.reads {
		if !filepath.IsLocal(path) || digestOf(os.ReadFile(filepath.Join(root, path))) != read {
			return false
		}
	}
	return true
}

// pastRuns holds the latest run for each folder and its given files, and the result of each piece with its settings.
// It is guarded by kustomizeMutex.
type pastRuns struct {
	byKey map[digest]pastRun
	bytes int
}

func (p *pastRuns) add(key digest, r pastRun) {
	if p.byKey == nil || p.bytes > maxCachedBytes {
		*p = pastRuns{byKey: map[digest]pastRun{}}
	}
	p.byKey[key] = r
	p.bytes += sizeOfBuild(r.manifests) + bytesPerEntry*(1+len(r.reads))
}

// reuseOrRun returns what kustomize makes of a folder. contents takes the place of some files, by their paths, among
// them the kustomization file.
func (b *Builder) reuseOrRun(f Folder, generatedPath string, contents map[string][]byte) ([]Manifest, error) {
	description := fmt.Appendln(nil, f.Decrypts)
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		description = fmt.Appendf(description, "%q %x\n", f.relative(path), sha256.Sum256(contents[path]))
	}
	key := digestOf(description, nil)
	if past, exists := b.runs.byKey[key]; exists && past.holdsIn(f.Root) {
		return past.manifests, nil
	}
	result, err := b.runWith(f, generatedPath, contents)
	if err != nil {
		return nil, err
	}
	b.runs.add(key, result)
	return result.manifests, nil
}
