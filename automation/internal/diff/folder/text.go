package folder

import (
	"crypto/sha256"
	"encoding/binary"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// textOf returns the YAML in which Flux substitutes the variables. Kustomize takes about as long to write that as to
// build the object, so it is written once for each distinct object.
func (b *Builder) textOf(r *resource.Resource) (string, error) {
	fingerprint := sha256.Sum256(appendNode(nil, r.YNode()))
	return b.texts.Get(string(fingerprint[:]), func() (string, error) {
		text, err := r.AsYAML()
		return string(text), err
	})
}

// appendNode appends everything that the encoder reads of a node. An alias is written by its name, which is its Value.
func appendNode(data []byte, n *yaml.Node) []byte {
	if n == nil {
		return append(data, 0)
	}
	data = append(data, 1, byte(n.Kind), byte(n.Style))
	for _, text := range [...]string{n.Tag, n.Value, n.Anchor, n.HeadComment, n.LineComment, n.FootComment} {
		data = binary.AppendUvarint(data, uint64(len(text)))
		data = append(data, text...)
	}
	data = binary.AppendUvarint(data, uint64(len(n.Content)))
	for _, child := range n.Content {
		data = appendNode(data, child)
	}
	return data
}
