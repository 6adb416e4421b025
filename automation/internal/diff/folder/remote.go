package diff

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// localOnly ends a build at a remote base. Kustomize would run git for it, on this machine and with its
// credentials, for whatever a branch names.
type localOnly struct {
	filesys.FileSystem
	refused bool
}

var errRemoteBase = errors.New("has a remote base, which the run does not pin or fetch")

var remote = regexp.MustCompile(`(?i)^(git::|[a-z0-9+.-]+://|[\w.-]+@|github\.com[/:])`)

func (l *localOnly) ReadFile(path string) ([]byte, error) {
	content, err := l.FileSystem.ReadFile(path)
	if err == nil && isYAML(path) {
		err = checkAliases(path, content)
	}
	var k types.Kustomization
	if err != nil || !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path)) || yaml.Unmarshal(content, &k) != nil {
		return content, err
	}
	entries := slices.Concat(k.Resources, k.Bases, k.Components, k.Generators, k.Transformers, k.Validators, k.Crds) //nolint:staticcheck // still read
	if slices.ContainsFunc(entries, remote.MatchString) {
		l.refused = true
		return nil, errRemoteBase
	}
	return content, nil
}
