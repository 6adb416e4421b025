package fleet

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/automation/fleet/internal/clusterlist"
	"github.com/fluxfleet/fluxfleet/automation/fleet/internal/inherit"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// file is a fleet file, before the layers of each cluster are merged.
type file struct {
	Fleet
	Defaults *yaml.Node            `yaml:"defaults"`
	Groups   []*yaml.Node          `yaml:"groups"`
	Clusters map[string]*yaml.Node `yaml:"clusters"`

	ClustersFrom []clusterlist.Source `yaml:"clustersFrom"`
}

// Load reads and validates a fleet file. Paths in it are relative to the file. It does not read the lists under
// clustersFrom: a driver does that for each run.
//
// If the file is invalid but can be parsed, Load returns the fleet along with the error. Such a
// fleet cannot be rolled out, but further checks on it report their problems together with the file's.
func Load(path string) (*Fleet, error) {
	f, err := read(&origin{file: path})
	if err != nil {
		return nil, err
	}
	return f, f.Validate()
}

// LoadReadOnly is Load for a caller that changes nothing in the clusters. They share the Helm values that they inherit, which
// saves a large fleet much time and memory. It fails only if the file cannot be parsed: Validate, Check and a driver report
// the other problems.
func LoadReadOnly(path string) (*Fleet, error) { return read(&origin{file: path, isReadOnly: true}) }

func read(o *origin) (*Fleet, error) {
	o.clusters = map[string]*yaml.Node{}
	text, err := textfile.Read(o.file, yamlfile.MaxBytes)
	if err != nil {
		return nil, problem.Errorf("%v", err)
	}
	o.root, err = yamlfile.Parse([]byte(text))
	if err != nil {
		o.problems.Include(nil, err)
		return nil, o.locate(nil)
	}

	var parsed file
	var decoder yamlfile.Decoder
	decoder.Decode(withoutAnchorKeys(o.root), nil, &parsed)
	o.problems = decoder.Problems
	f := &parsed.Fleet
	f.origin = o
	f.Clusters = map[string]stacks.Cluster{}
	f.Dir, err = filepath.Abs(filepath.Dir(o.file))
	if err != nil {
		return nil, err
	}
	if parsed.Clusters == nil && len(parsed.ClustersFrom) == 0 {
		o.problems.Add(nil, "clusters is missing; name each cluster under it, such as dev: {kubernetes: {context: dev}}")
	}

	if len(parsed.Clusters) > MaxClusters { // checked early, because decoding them is slow
		return nil, o.locate(errTooManyClusters())
	}

	// Each layer is also decoded on its own, to find problems in settings that no cluster inherits.
	decode := o.newDecoder()
	o.problems.Include(problem.Path{"defaults"}, decode(parsed.Defaults, new(stacks.Cluster)))
	o.rejectEmptyKeys(parsed.Defaults, problem.Path{"defaults"})
	var groups []inherit.Group
	for i, node := range parsed.Groups {
		groups = append(groups, o.decodeGroup(node, "groups", strconv.Itoa(i)))
	}
	inherited := inherit.New(parsed.Defaults, groups)
	for name, own := range parsed.Clusters {
		o.clusters[name] = inherited.Merge(own)
	}
	for name := range yamlfile.Pairs(yamlfile.Get(o.root, "clusters")) {
		o.rejectEmptyKeys(parsed.Clusters[name.Value], problem.Path{"clusters", name.Value})
		var c stacks.Cluster
		o.problems.Include(problem.Path{"clusters", name.Value}, decode(o.clusters[name.Value], &c))
		f.Clusters[name.Value] = c
	}
	if len(parsed.ClustersFrom) > 0 {
		f.keepLayers(&parsed, inherited)
	}
	return f, nil
}

// keepLayers keeps what the clusters of the lists are merged with. An entry that only overrides a list's is no cluster until then.
func (f *Fleet) keepLayers(parsed *file, inherited inherit.Layers) {
	f.layers = &layers{sources: parsed.ClustersFrom, inherited: inherited, own: parsed.Clusters}
	for i, source := range parsed.ClustersFrom {
		f.origin.problems.Include(problem.Path{"clustersFrom", strconv.Itoa(i)}, source.Validate())
	}
	for _, name := range f.Names() {
		if !stacks.HasAddress(parsed.Clusters[name]) {
			f.layers.overrides = append(f.layers.overrides, name)
			delete(f.Clusters, name)
		}
	}
	for _, layer := range slices.Concat([]*yaml.Node{parsed.Defaults}, parsed.Groups, slices.Collect(maps.Values(parsed.Clusters))) {
		if queue := yamlfile.Get(layer, "taskQueue"); !yamlfile.IsNull(queue) {
			f.layers.taskQueues = append(f.layers.taskQueues, queue.Value)
		}
	}
}

// withoutAnchorKeys leaves out the top-level keys that begin with x-, which exist only to hold anchors.
func withoutAnchorKeys(root *yaml.Node) *yaml.Node {
	return yamlfile.Without(root, func(key string) bool { return strings.HasPrefix(key, "x-") })
}

// newDecoder returns the function that decodes the clusters.
func (o *origin) newDecoder() func(*yaml.Node, *stacks.Cluster) error {
	if o.isReadOnly {
		return new(stacks.SharingDecoder).Decode
	}
	return func(node *yaml.Node, c *stacks.Cluster) error { return c.UnmarshalYAML(node) }
}

// rejectEmptyKeys reports each key that has no value. YAML reads that as null, which would remove the
// inherited value, but usually the lines under the key were just commented out.
func (o *origin) rejectEmptyKeys(layer *yaml.Node, at problem.Path) {
	for key, value := range yamlfile.Pairs(layer) {
		if yamlfile.IsNull(value) && value.Value == "" {
			o.problems = append(o.problems, problem.Problem{
				Line: key.Line, Path: at.To(key.Value), Message: "this key has no value; set one, delete the key, or write null to remove the inherited value",
			})
		}
		o.rejectEmptyKeys(value, at.To(key.Value))
	}
}

func (o *origin) decodeGroup(node *yaml.Node, at ...string) inherit.Group {
	g := inherit.Group{Selector: labels.Nothing(), Layer: yamlfile.Without(node, func(key string) bool { return key == "select" })}
	o.problems.Include(at, new(stacks.Cluster).UnmarshalYAML(g.Layer))
	o.rejectEmptyKeys(g.Layer, at)
	if text := yamlfile.Get(node, "select"); text == nil || text.Kind != yaml.ScalarNode {
		o.problems.Add(at, "select is missing or is not a string; set a label selector, such as select: env=prod")
	} else {
		var err error
		g.Selector, err = parseSelector(text.Value)
		o.problems.Include(problem.Path(at).To("select"), err)
	}
	return g
}
