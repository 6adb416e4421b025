// Package inherit merges the defaults and the groups of a fleet file into each cluster's own settings.
package inherit

import (
	"reflect"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
	"github.com/fluxfleet/fluxfleet/stacks"
)

var clusterType = reflect.TypeFor[stacks.Cluster]()

// Group is a layer for the clusters that it selects.
type Group struct {
	Selector labels.Selector
	Layer    *yaml.Node
}

// Layers are what the clusters of a fleet file inherit.
type Layers struct {
	defaults *yaml.Node
	groups   []Group
}

// New returns the layers of a file. defaults may be nil.
func New(defaults *yaml.Node, groups []Group) Layers {
	return Layers{defaults: yamlfile.Overlay(clusterType, nil, defaults), groups: groups}
}

// Merge returns a cluster's settings: the defaults, overridden by each group that selects the cluster, and then by each
// layer of the cluster's own keys. The result shares nodes with the layers.
func (l Layers) Merge(own ...*yaml.Node) *yaml.Node {
	merged := l.defaults
	for _, g := range l.groups {
		set := labels.Set{}
		current := yamlfile.Get(merged, "labels")
		for _, layer := range own {
			current = yamlfile.Overlay(reflect.TypeOf(set), current, yamlfile.Get(layer, "labels"))
		}
		for key, value := range yamlfile.Pairs(current) {
			set[key.Value] = value.Value
		}
		if g.Selector.Matches(set) {
			merged = yamlfile.Overlay(clusterType, merged, g.Layer)
		}
	}
	for _, layer := range own {
		merged = yamlfile.Overlay(clusterType, merged, layer)
	}
	return merged
}
