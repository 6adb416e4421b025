package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// origin is the file that a fleet came from.
type origin struct {
	// isReadOnly says that the clusters may share their maps.
	isReadOnly bool

	file string
	root *yaml.Node
	// clusters are the merged layers. Each node keeps its line number in the layer that it came from.
	clusters map[string]*yaml.Node
	// listedIn says which list each cluster from clustersFrom is in.
	listedIn map[string]string
	// problems were found while decoding, and cannot be found again from the decoded fleet.
	problems problem.List
}

// locate adds the file's own problems, sets the line of each, and sorts them. A problem in a shared
// layer is reported once, not once for each cluster.
func (o *origin) locate(found problem.List) problem.List {
	if o == nil {
		return found
	}
	type identity struct {
		line         int
		key, message string
	}
	var located problem.List
	first := map[identity]int{} // the index in located of each distinct problem
	others := map[int]int{}     // by that index, the number of further clusters that have it
	clusterLines := map[string]int{}
	for key := range yamlfile.Pairs(yamlfile.Get(o.root, "clusters")) {
		clusterLines[key.Value] = key.Line
	}
	for _, p := range slices.Concat(o.problems, found) {
		p.File = o.file
		if name, ofCluster := clusterOf(p); ofCluster {
			p.Line = cmp.Or(p.Line, yamlfile.Line(o.clusters[name], p.Path[2:]), clusterLines[name])
			if source := o.listedIn[name]; source != "" && p.Line == 0 {
				p.Line = yamlfile.Line(o.root, problem.Path{"clustersFrom"})
				p.Message += " (the cluster is in the " + source + ")"
			}
		}
		p.Line = cmp.Or(p.Line, yamlfile.Line(o.root, p.Path), 1)
		id := identity{line: p.Line, message: p.Message}
		if len(p.Path) > 0 {
			id.key = p.Path[len(p.Path)-1]
		}
		if i, repeated := first[id]; !repeated {
			first[id] = len(located)
			located = append(located, p)
		} else if name, ofCluster := clusterOf(located[i]); ofCluster && name != p.Path[1] {
			others[i]++
		}
	}
	for i, count := range others {
		located[i].Message += fmt.Sprintf(" (as in %d more of the clusters)", count)
	}
	slices.SortStableFunc(located, func(a, b problem.Problem) int { return a.Line - b.Line })
	return located
}

func clusterOf(p problem.Problem) (name string, ofCluster bool) {
	if len(p.Path) < 2 || p.Path[0] != "clusters" {
		return "", false
	}
	return p.Path[1], true
}
