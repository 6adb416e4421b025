// Package oracle is a stand-in for the update step of Flux's image-automation-controller, whose code
// cannot be imported. It uses the same kyaml calls as the controller to recognise markers and to read and
// write files. Its test checks it against the controller's own fixtures.
package oracle

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/kustomize/kyaml/fieldmeta"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

func init() {
	fieldmeta.SetShortHandRef("$imagepolicy")
	openapi.SuppressBuiltInSchemaUse()
}

// Image is the image that a policy has selected.
type Image struct{ Name, Tag, Digest string }

// Policies holds the images by NAMESPACE:POLICY.
type Policies map[string]Image

// Update rewrites, in place, each file below a folder in which a marked value changes.
func Update(dir string, policies Policies) error {
	s := newSetters(policies)
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !isManifest(path) {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(data, []byte(`"$imagepolicy"`)) {
			return err
		}
		inDir, _ := filepath.Rel(dir, path)
		reader := kio.ByteReader{Reader: bytes.NewReader(data), PreserveSeqIndent: true, SetAnnotations: map[string]string{kioutil.PathAnnotation: inDir}}
		objects, err := reader.Read()
		if err != nil {
			return nil //nolint:nilerr // Flux silently skips a file that it cannot parse
		}
		changed := false
		for _, o := range objects {
			if s.set(o.YNode()) {
				changed = true
			}
		}
		if !changed {
			return nil
		}
		return kio.LocalPackageWriter{PackagePath: dir}.Write(objects)
	})
}

func isManifest(path string) bool {
	extension := filepath.Ext(path)
	return extension == ".yaml" || extension == ".yml" || filepath.Base(path) == "Kustomization"
}

// setters holds one definition for each marker, with its value as the default.
type setters struct{ spec.Schema }

func newSetters(policies Policies) *setters {
	s := &setters{}
	s.Definitions = spec.Definitions{}
	for policy, image := range policies {
		whole := strings.TrimSuffix(image.Name+":"+image.Tag+"@"+image.Digest, "@")
		for part, value := range map[string]string{"": whole, ":name": image.Name, ":tag": image.Tag, ":digest": image.Digest} {
			s.Definitions[fieldmeta.SetterDefinitionPrefix+policy+part] = *spec.StringProperty().WithDefault(value)
		}
	}
	return s
}

// set updates the marked values in a tree, and reports whether any changed. It skips keys, and does not follow
// aliases.
func (s *setters) set(n *yaml.Node) (changed bool) {
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if isKey {
			continue
		}
		if s.set(child) {
			changed = true
		}
	}
	if n.Kind != yaml.ScalarNode {
		return changed
	}
	meta := fieldmeta.FieldMeta{SettersSchema: &s.Schema}
	if err := meta.Read(yaml.NewRNode(n)); err != nil || meta.Schema.Ref.String() == "" {
		return false
	}
	setter, err := openapi.Resolve(&meta.Schema.Ref, &s.Schema)
	if err != nil {
		return false
	}
	old := n.Value
	n.Value = setter.Default.(string)
	yaml.FormatNonStringStyle(n, *setter)
	return n.Value != old
}
