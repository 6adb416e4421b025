package folder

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

// localOnly is a file system that stops a build at a remote base. Kustomize would otherwise run git on
// this machine, with this machine's credentials, against any URL that someone pushes to a branch.
type localOnly struct {
	filesys.FileSystem
	foundRemoteBase bool
}

// ErrRemoteBase means that a folder was not built, because it refers to a remote base. Its text follows
// the name of a Kustomization.
var ErrRemoteBase = errors.New("has a remote base, which the run does not pin or fetch")

var remoteAddress = regexp.MustCompile(`(?i)^(git::|[a-z0-9+.-]+://|[\w.-]+@|github\.com[/:])`)

// ReadFile implements filesys.FileSystem.
func (l *localOnly) ReadFile(path string) ([]byte, error) {
	content, err := l.FileSystem.ReadFile(path)
	if err != nil {
		return content, err
	}
	if isYAML(path) {
		if err := checkAliases(path, content); err != nil {
			return content, err
		}
	}
	if !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path)) {
		return content, nil
	}
	var k types.Kustomization
	if err := yaml.Unmarshal(content, &k); err != nil {
		return content, nil //nolint:nilerr // kustomize reports the syntax error
	}
	entries := slices.Concat(k.Resources, k.Bases, k.Components, k.Generators, k.Transformers, k.Validators, k.Crds) //nolint:staticcheck // kustomize still reads Bases
	if slices.ContainsFunc(entries, remoteAddress.MatchString) {
		l.foundRemoteBase = true
		return nil, ErrRemoteBase
	}
	return content, nil
}
