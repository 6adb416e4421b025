package folder

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/sops"
)

// A strategic merge patch without a target changes only the object that it names. So only the documents that mention such
// a name are built with the patches. The others are built without them, which all overlays of a base can share.

// patchedNames returns the names of the objects that some patches change. It fails unless all are plain strategic merge patches.
func patchedNames(f Folder, patches []types.Patch) ([]string, error) {
	var names []string
	for _, patch := range patches {
		text, err := textOfPatch(f, patch)
		if err != nil {
			return nil, err
		}
		if patch.Target != nil || patch.Options != nil || mayHaveOwnAnnotation(text) || sops.ContainsCiphertext(string(text)) {
			return nil, errNoShortcut
		}
		if err := checkAliases(patch.Path, text); err != nil {
			return nil, err
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var named header
			err := decoder.Decode(&named)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil || named.Metadata.Name == "" || strings.HasSuffix(named.Kind, "List") {
				return nil, errNoShortcut
			}
			names = append(names, named.Metadata.Name)
		}
	}
	return names, nil
}

func textOfPatch(f Folder, patch types.Patch) ([]byte, error) {
	if patch.Path == "" {
		return []byte(patch.Patch), nil
	}
	path, err := localPath(f, f.dir(), patch.Path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// partition returns the pieces whose text has one of some names, and the others.
func partition(pieces []piece, names []string) (mentioning, others []*piece) {
	for i := range pieces {
		p := &pieces[i]
		if slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(p.text, []byte(name)) }) {
			mentioning = append(mentioning, p)
		} else {
			others = append(others, p)
		}
	}
	return mentioning, others
}

func hasObjectNamed(pieces []*piece, names []string) bool {
	for _, p := range pieces {
		for _, manifest := range p.manifests {
			if slices.Contains(names, manifest.header.Metadata.Name) {
				return true
			}
		}
	}
	return false
}

// buildPatched gives some pieces their manifests. It makes one run, because each patch must find its object. It fails
// if a patch deletes one among several.
func (b *Builder) buildPatched(s subset, pieces []*piece) error {
	contents, err := s.contents(pieces)
	if err != nil {
		return err
	}
	manifests, err := b.reuseOrRun(s.folder, s.path, contents)
	if err != nil {
		return err
	}
	if !assign(manifests, pieces) {
		return errNoShortcut
	}
	return nil
}
