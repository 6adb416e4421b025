package folder

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// textOf returns an object's Manifest.YAML. It is written once for each distinct object.
func (b *Builder) textOf(r *resource.Resource) (string, error) {
	fingerprint := sha256.Sum256(appendNode(nil, r.YNode()))
	return b.texts.Get(string(fingerprint[:]), func() (string, error) {
		text, err := encode(r)
		return string(text), err
	})
}

// encode returns what Resource.AsYAML does, or the same data as JSON if that has no $ and so nothing to substitute. AsYAML writes
// the nodes as YAML, reads that, writes JSON, reads that, and writes YAML again. For plain data, those steps change no value.
func encode(r *resource.Resource) ([]byte, error) {
	data, isPlain := plainData(r.YNode(), true)
	if !isPlain {
		return r.AsYAML()
	}
	text, err := json.Marshal(data)
	if err != nil || !bytes.Contains(text, []byte("$")) {
		return text, err
	}
	return yamlv2.Marshal(data)
}

// maxPlainKey is the length of a key that fits, however JSON escapes it, in the 1,024 characters that YAML reads as a key.
const maxPlainKey = 128

// plainData returns the value of a node that has only maps, lists, lines of ASCII text, decimal integers, true and false.
// It may have no comment, except above the document: kustomize writes some so that it cannot read them again.
func plainData(n *yaml.Node, isRoot bool) (data any, isPlain bool) {
	if !isBare(n) || n.HeadComment != "" {
		return nil, false
	}
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode && tag == yaml.NodeTagMap:
		return plainMap(n, isRoot)
	case n.Kind == yaml.SequenceNode && tag == yaml.NodeTagSeq:
		items := make([]any, len(n.Content))
		for i, child := range n.Content {
			items[i], isPlain = plainData(child, false)
			if !isPlain {
				return nil, false
			}
		}
		return items, true
	case isPlainText(n):
		return n.Value, true
	case n.Kind != yaml.ScalarNode || n.Style != 0:
		return nil, false
	case tag == yaml.NodeTagInt:
		number, err := strconv.Atoi(n.Value)
		return number, err == nil && strconv.Itoa(number) == n.Value
	default:
		return n.Value == "true", tag == yaml.NodeTagBool && (n.Value == "true" || n.Value == "false")
	}
}

func plainMap(n *yaml.Node, isRoot bool) (data any, isPlain bool) {
	fields := make(map[string]any, len(n.Content)/2)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := n.Content[i]
		mayHaveComment := isRoot && i == 0 && n.Style == 0
		if !isBare(key) || key.HeadComment != "" && !mayHaveComment || !isPlainText(key) || len(key.Value) > maxPlainKey {
			return nil, false
		}
		fields[key.Value], isPlain = plainData(n.Content[i+1], false)
		if !isPlain {
			return nil, false
		}
	}
	hasDistinctKeys := 2*len(fields) == len(n.Content)
	return fields, hasDistinctKeys
}

// isBare reports whether a node has no anchor and no explicit tag, is no block of text, and has no comment beside or below it.
func isBare(n *yaml.Node) bool {
	unusualStyles := yaml.TaggedStyle | yaml.LiteralStyle | yaml.FoldedStyle
	return n != nil && n.Anchor == "" && n.Style&unusualStyles == 0 && n.LineComment == "" && n.FootComment == ""
}

// isPlainText reports whether a node is a string of printable ASCII characters, other than YAML's merge key.
func isPlainText(n *yaml.Node) bool {
	isUnusual := func(c rune) bool { return c < ' ' || c > '~' }
	return n.Kind == yaml.ScalarNode && n.ShortTag() == yaml.NodeTagString && n.Value != "<<" && !strings.ContainsFunc(n.Value, isUnusual)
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
