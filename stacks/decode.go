package stacks

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// UnmarshalYAML reads a description with the keys of a fleet file's cluster. It decodes as much as
// it can, and reports every problem with its line.
func (c *Cluster) UnmarshalYAML(node *yaml.Node) error { return decoder{}.decode(node, c) }

// SharingDecoder decodes many descriptions whose trees have nodes in common. Their Helm values then share the maps of those
// nodes, so nobody may change them. The zero value is ready for use.
type SharingDecoder struct{ shared map[*yaml.Node]pulumi.Map }

// Decode is Cluster.UnmarshalYAML.
func (s *SharingDecoder) Decode(node *yaml.Node, c *Cluster) error {
	if s.shared == nil {
		s.shared = map[*yaml.Node]pulumi.Map{}
	}
	return decoder{shared: s.shared}.decode(node, c)
}

// MarshalJSON writes the description with the same keys. It refuses an output and a literal secret.
func (c Cluster) MarshalJSON() ([]byte, error) {
	if err := c.checkInputs(); err != nil {
		return nil, err
	}
	return json.Marshal(yamlfile.Encode(c))
}

// MarshalYAML writes the description as an entry of a fleet file.
func (c Cluster) MarshalYAML() (any, error) { return yamlfile.Encode(c), c.checkInputs() }

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Cluster) UnmarshalJSON(data []byte) error {
	node, err := yamlfile.FromJSON(data)
	if err != nil {
		return err
	}
	return decoder{stored: true}.decode(node, c)
}

// decoder decodes descriptions, from a fleet file, from stack config and from the run record.
type decoder struct {
	yamlfile.Decoder
	// stored is for what MarshalJSON wrote, where only $ref marks a reference.
	stored bool
	// shared, if set, holds the maps in Helm values that have been decoded without a problem.
	shared map[*yaml.Node]pulumi.Map
}

func (d decoder) decode(node *yaml.Node, c *Cluster) error {
	d.Custom = d.input
	d.Decode(node, nil, c)
	return d.Problems.Err()
}

func (d *decoder) input(n *yaml.Node, at problem.Path, into reflect.Value, tag reflect.StructTag) bool {
	var in pulumi.Input
	isText := into.Type() == stringInputType
	switch {
	case into.Type() == mapType && tag.Get("data") == "true" && n.Kind == yaml.MappingNode:
		in = d.helmValues(n, at)
	case !isText && into.Type() != inputType:
		return false
	case n.Kind == yaml.MappingNode && (!d.stored || yamlfile.Get(n, yamlfile.ReferenceKey) != nil):
		in = d.reference(n, at)
	case n.Kind != yaml.ScalarNode && !isText:
		in = d.data(n, at, !d.stored)
	case d.stored && !isText:
		in = scalar(n)
	default:
		in = pulumi.String(d.Text(n, at))
	}
	into.Set(reflect.ValueOf(in))
	return true
}

func (d *decoder) reference(n *yaml.Node, at problem.Path) Reference {
	inner := yamlfile.Get(n, yamlfile.ReferenceKey)
	isWrapped := inner != nil
	if isWrapped {
		if len(n.Content) > 2 {
			d.Report(n, at, "%s replaces the whole value; remove the keys beside it", yamlfile.ReferenceKey)
		}
		n = inner
	}
	var ref Reference
	if !isWrapped && !slices.ContainsFunc(yamlfile.Keys(n), isPlace) {
		return ref // validation reports that it names no source
	}
	d.Decode(n, at, &ref)
	return ref
}

// isPlace reports whether a key of a reference names the place that it is read from.
func isPlace(key string) bool {
	return slices.Contains([]string{"env", "file", "stack", "chart", "oci", "git"}, key)
}

// helmValues reads a map in Helm values.
func (d *decoder) helmValues(n *yaml.Node, at problem.Path) pulumi.Map {
	if entries, isShared := d.shared[n]; isShared {
		return entries
	}
	problems := len(d.Problems)
	entries := entriesOf(n, at, func(n *yaml.Node, at problem.Path) pulumi.Input {
		if yamlfile.Get(n, yamlfile.ReferenceKey) != nil {
			return d.reference(n, at)
		}
		return d.helmValues(n, at)
	})
	if d.shared != nil && len(d.Problems) == problems {
		d.shared[n] = entries
	}
	return entries
}

// data reads typed data. In a list of values, bare says that a map with a reference's keys is a
// reference even without $ref.
func (d *decoder) data(n *yaml.Node, at problem.Path, bare bool) pulumi.Input {
	return dataOf(n, at, func(n *yaml.Node, at problem.Path) pulumi.Input {
		if yamlfile.Get(n, yamlfile.ReferenceKey) != nil || bare && looksLikeReference(n) {
			return d.reference(n, at)
		}
		return nil
	})
}

func looksLikeReference(n *yaml.Node) bool {
	keys := slices.Sorted(slices.Values(yamlfile.Keys(n)))
	return slices.Contains([]string{"env", "file", "file key", "output stack", "backend output stack"}, strings.Join(keys, " "))
}

// dataOf turns a tree into inputs. Each map is passed to special first, and a result other than nil replaces it.
func dataOf(n *yaml.Node, at problem.Path, special func(*yaml.Node, problem.Path) pulumi.Input) pulumi.Input {
	switch n.Kind {
	case yaml.SequenceNode:
		items := pulumi.Array{}
		for i, item := range n.Content {
			items = append(items, childData(item, at, strconv.Itoa(i), special))
		}
		return items
	case yaml.MappingNode:
		if in := special(n, at); in != nil {
			return in
		}
		return entriesOf(n, at, special)
	default:
		return scalar(n)
	}
}

func entriesOf(n *yaml.Node, at problem.Path, special func(*yaml.Node, problem.Path) pulumi.Input) pulumi.Map {
	entries := make(pulumi.Map, len(n.Content)/2)
	for key, value := range yamlfile.Pairs(n) {
		entries[key.Value] = childData(value, at, key.Value, special)
	}
	return entries
}

// childData is dataOf for the child with a key. It makes no path for a scalar, which needs none.
func childData(n *yaml.Node, parent problem.Path, key string, special func(*yaml.Node, problem.Path) pulumi.Input) pulumi.Input {
	if n.Kind == yaml.ScalarNode {
		return scalar(n)
	}
	return dataOf(n, parent.To(key), special)
}

// scalar gives a number its type only if it would be written back the same: 3 is one, 1.30 and
// 007 are text.
func scalar(n *yaml.Node) pulumi.Input {
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return pulumi.Bool(strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		number, _ := strconv.ParseFloat(n.Value, 64)
		if written, _ := json.Marshal(number); string(written) == n.Value {
			return pulumi.Float64(number)
		}
	}
	return pulumi.String(n.Value)
}
