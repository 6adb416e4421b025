package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/automation/fleet/internal/clusterlist"
	"github.com/fluxfleet/fluxfleet/automation/fleet/internal/inherit"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// layers is what a fleet file with clustersFrom gives to the clusters of its lists.
type layers struct {
	sources   []clusterlist.Source
	inherited inherit.Layers
	// own holds the entries under clusters.
	own map[string]*yaml.Node
	// overrides are the names of the entries that do not say which cluster they are, and so only override a list's.
	overrides []string
	// taskQueues are those that any layer names.
	taskQueues []string
}

// listing is what WithLists has added to a fleet.
type listing struct {
	lists []List
	// unread describes the sources that were left out.
	unread []string
	// isCurrent says that Discover has just read the lists. Otherwise a run stored them, perhaps for an earlier fleet file.
	isCurrent bool
	// ownClusters are the fleet's clusters without any list.
	ownClusters map[string]stacks.Cluster
}

// HasLists reports whether the fleet's file has clustersFrom.
func (f *Fleet) HasLists() bool { return f.layers != nil }

// Lists returns the lists whose clusters the fleet has.
func (f *Fleet) Lists() []List { return f.listing.lists }

// UnreadLists describes the lists that Discover has left out, because it could read no stacks.
func (f *Fleet) UnreadLists() []string { return f.listing.unread }

// WithLists returns the fleet with the clusters of lists that Discover has read, in place of those of any other lists.
func (f *Fleet) WithLists(lists []List) (*Fleet, error) {
	listed := *f
	listed.listing = listing{lists: lists, ownClusters: f.listing.ownClusters}
	if listed.listing.ownClusters == nil {
		listed.listing.ownClusters = f.Clusters
	}
	listed.Clusters = maps.Clone(listed.listing.ownClusters)
	listed.origin = new(*f.origin)
	listed.origin.clusters = maps.Clone(f.origin.clusters)
	listed.origin.listedIn = map[string]string{}

	decode := f.origin.newDecoder()
	for _, list := range lists {
		entries, err := yamlfile.Parse([]byte(list.Text))
		if err != nil {
			return nil, fmt.Errorf("cannot parse the clusters in the %s: %w", list.Source, err)
		}
		for key, entry := range yamlfile.Pairs(entries) {
			name := key.Value
			merged := f.layers.inherited.Merge(asLayer(entry, f.layers.own[name]), f.layers.own[name])
			var c stacks.Cluster
			_ = decode(merged, &c) // each layer has been decoded on its own, and its problems are reported
			listed.Clusters[name] = c
			listed.origin.clusters[name] = merged
			listed.origin.listedIn[name] = list.Source
		}
	}
	return &listed, nil
}

// asLayer returns a list's entry without its line numbers, which are not the fleet file's. It also leaves out the keys
// that are null, as a program writes an empty map, since they would remove what the cluster inherits. If the cluster's
// own entry has an ARN, the list's context could lead to another cluster, so that is left out too.
func asLayer(entry, own *yaml.Node) *yaml.Node {
	hasOwnARN := !yamlfile.IsNull(yamlfile.Get(yamlfile.Get(own, "eks"), "cluster"))
	return withoutLines(yamlfile.Without(entry, func(key string) bool {
		return yamlfile.IsNull(yamlfile.Get(entry, key)) || key == "eks" && hasOwnARN
	}))
}

// isFromStoredList reports whether a cluster is in a list that a run stored. Nobody can correct such a list, so it need
// not fit the waves and gates of today's file: that would block a rollback.
func (f *Fleet) isFromStoredList(name string) bool {
	return len(f.listing.lists) > 0 && !f.listing.isCurrent && f.origin.listedIn[name] != ""
}

// isListedVariable reports whether a list gave a cluster's value for one of a gate's variables.
func (f *Fleet) isListedVariable(name, variable string) bool {
	if len(f.listing.lists) == 0 || f.origin.listedIn[name] == "" {
		return false
	}
	section := "values"
	if label, isLabel := strings.CutPrefix(variable, "labels."); isLabel {
		section, variable = "labels", label
	}
	if value := yamlfile.Get(yamlfile.Get(f.origin.clusters[name], section), variable); value != nil {
		return value.Line == 0 // see asLayer
	}
	return f.layers.own[name] == nil // it is the cluster's name
}

func withoutLines(n *yaml.Node) *yaml.Node {
	copied := *n
	copied.Line = 0
	copied.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		copied.Content[i] = withoutLines(child)
	}
	return &copied
}

// CheckOverrides reports each entry under clusters that overrides no cluster of the lists, as after a typing error. wasListed
// excuses the entry of a cluster that has since left its list.
func (f *Fleet) CheckOverrides(wasListed func(name string) bool) error {
	if !f.HasLists() || len(f.listing.unread) > 0 {
		return nil
	}
	var problems problem.List
	for _, name := range f.layers.overrides {
		if _, isListed := f.Clusters[name]; !isListed && !wasListed(name) {
			problems.Add(problem.Path{"clusters", name}, "no list under clustersFrom has this cluster, and the entry has no %s of its own; remove it, or correct its name: %s",
				stacks.AddressKeys, problem.Suggest(name, slices.Collect(maps.Keys(f.origin.listedIn))))
		}
	}
	return problems.Err()
}
