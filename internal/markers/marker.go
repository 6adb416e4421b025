// Package markers turns annotations into the comments that Flux's image automation reads, keeps the
// values that Flux wrote when files are generated again, and finds markers that Flux would ignore.
//
// Its functions take files and return files. Only Write changes anything on disk.
package markers

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

const markerKey = "$imagepolicy"

// The parts of an image that a marker can select. A marker without a part selects the whole image.
const (
	namePart   = "name"
	tagPart    = "tag"
	digestPart = "digest"
)

// marker says which policy's image belongs in a field.
type marker struct{ namespace, policy, part string }

func parseMarker(text string) (marker, error) {
	fields := strings.Split(text, ":")
	hasFields := len(fields) == 2 || len(fields) == 3
	if !hasFields || !isNamespace(fields[0]) || !isObjectName(fields[1]) {
		return marker{}, fmt.Errorf("%.100q does not name a policy; write NAMESPACE:POLICY, such as flux-system:app, optionally followed by :name, :tag or :digest", text)
	}
	m := marker{namespace: fields[0], policy: fields[1]}
	if len(fields) == 3 {
		m.part = fields[2]
		if !slices.Contains([]string{namePart, tagPart, digestPart}, m.part) {
			return marker{}, fmt.Errorf("unknown image part %.100q; use :name, :tag or :digest, or %s:%s alone for the whole image", m.part, m.namespace, m.policy)
		}
	}
	return m, nil
}

func isNamespace(name string) bool { return len(content.IsDNS1123Label(name)) == 0 }

func isObjectName(name string) bool { return len(content.IsDNS1123Subdomain(name)) == 0 }

func (m marker) String() string { return strings.TrimSuffix(m.namespace+":"+m.policy+":"+m.part, ":") }

// whole returns the marker of the same policy's whole image.
func (m marker) whole() marker { return marker{namespace: m.namespace, policy: m.policy} }

// isVersion reports whether the marker selects a tag or a digest. Such a value does not identify its repository.
func (m marker) isVersion() bool { return m.part == tagPart || m.part == digestPart }

func (m marker) comment() string { return `# {"` + markerKey + `": "` + m.String() + `"}` }

// markerIn returns the marker that Flux would read from a comment, or "" if there is none.
func markerIn(comment string) string {
	if !strings.Contains(comment, markerKey) {
		return ""
	}
	var entries map[string]string
	if err := json.Unmarshal([]byte(strings.TrimLeft(comment, "#")), &entries); err != nil {
		return ""
	}
	return entries[markerKey]
}

// markerOn returns a value's marker, or "" if it has none. Any comment on the value's line hides a marker above
// it.
func markerOn(n *yaml.Node) string {
	switch {
	case n.Kind != yaml.ScalarNode:
		return ""
	case n.LineComment != "":
		return markerIn(n.LineComment)
	default:
		return markerIn(n.HeadComment)
	}
}

// mark adds a marker to a field. Flux requires the marker to be the whole comment, so an existing comment moves to
// the line above.
func (f field) mark(m marker) {
	f.setString(f.value.Value)
	if markerOn(f.value) == m.String() {
		return
	}
	if other := f.value.LineComment; other != "" && markerIn(other) == "" {
		f.first().HeadComment = strings.TrimSpace(f.first().HeadComment + "\n" + other)
	}
	f.value.LineComment = m.comment()
}

// setString sets a field to a single-line string. The type matters because Flux preserves it, and would update the
// number 1.2 to "!!float 1.2.3".
func (f field) setString(text string) {
	n := f.value
	if n.Value == text && isString(n) && n.Style&blockStyles == 0 {
		return
	}
	n.Value = text
	n.Tag = "!!str"
	n.Style &= quotedStyles
	if n.Style == 0 && !isString(&yaml.Node{Kind: yaml.ScalarNode, Value: text}) {
		n.Style = yaml.DoubleQuotedStyle
	}
}

const (
	quotedStyles = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	blockStyles  = yaml.LiteralStyle | yaml.FoldedStyle
)

// nonStringInYAML11 matches plain scalars that are strings in YAML 1.2, but not in YAML 1.1, which Kubernetes
// uses.
var nonStringInYAML11 = regexp.MustCompile(`^(?:(?i:y|n|yes|no|on|off)|<<|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?)$`)

func isString(n *yaml.Node) bool {
	return n.ShortTag() == "!!str" && (n.Style != 0 || !nonStringInYAML11.MatchString(n.Value))
}
