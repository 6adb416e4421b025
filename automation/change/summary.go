package change

import (
	"maps"
	"slices"
)

// Summary sums up a plan for all of its clusters.
type Summary struct {
	// Clusters is how many the plan covers, and ChangedClusters how many of those get a new release.
	Clusters        int `json:"clusters"`
	ChangedClusters int `json:"changedClusters"`
	// Created, Updated, Deleted and Recreated count the objects that Flux and Helm apply. An object counts once,
	// however many clusters it changes on. Noise does not count.
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Deleted   int `json:"deleted"`
	Recreated int `json:"recreated"`
	// Failures are the pre-checks that failed.
	Failures []Item `json:"failures,omitempty"`
	// DataDeletions are the objects whose deletion loses data.
	DataDeletions []Item `json:"dataDeletions,omitempty"`
	// Images and Charts are the versions that move.
	Images []Item `json:"images,omitempty"`
	Charts []Item `json:"charts,omitempty"`
	// Notes are the warnings, and what is unchecked or not predicted.
	Notes []Item `json:"notes,omitempty"`
}

// Item is one line of a Summary.
type Item struct {
	// Text is the line.
	Text string `json:"text"`
	// Clusters are those that it applies to, in the order of the plan.
	Clusters []string `json:"clusters"`
}

// Cluster is what Summarize needs to know of one cluster's plan.
type Cluster struct {
	// Name is the cluster's name.
	Name string
	// GetsNewRelease says that any part of its release changes.
	GetsNewRelease bool
	// Objects are the changes to what Flux and Helm apply.
	Objects []Object
	// Failures are its failed pre-checks, and Notes say what its plan could not tell.
	Failures, Notes []string
}

// Summarize returns the summary of some clusters' plans.
func Summarize(clusters []Cluster) Summary {
	summary := Summary{Clusters: len(clusters)}
	names := map[Action]map[string]bool{Create: {}, Update: {}, Delete: {}, Recreate: {}}
	failures, dataDeletions, images, charts, notes := items{}, items{}, items{}, items{}, items{}
	for _, c := range clusters {
		if c.GetsNewRelease {
			summary.ChangedClusters++
		}
		failures.add(c.Name, c.Failures...)
		notes.add(c.Name, c.Notes...)
		for _, o := range c.Objects {
			if o.IsNoise() {
				continue
			}
			names[o.Action][o.String()] = true
			if o.DeletesData {
				dataDeletions.add(c.Name, o.String())
			}
			for _, image := range o.Images {
				images.add(c.Name, image.String())
			}
			if o.Chart != nil {
				charts.add(c.Name, o.Chart.String())
			}
		}
	}
	summary.Created = len(names[Create])
	summary.Updated = len(names[Update])
	summary.Deleted = len(names[Delete])
	summary.Recreated = len(names[Recreate])
	summary.Failures = failures.sorted()
	summary.DataDeletions = dataDeletions.sorted()
	summary.Images = images.sorted()
	summary.Charts = charts.sorted()
	summary.Notes = notes.sorted()
	return summary
}

// items holds the names of clusters by a line's text.
type items map[string][]string

func (i items) add(cluster string, texts ...string) {
	for _, text := range texts {
		i[text] = append(i[text], cluster)
	}
}

func (i items) sorted() []Item {
	var all []Item
	for _, text := range slices.Sorted(maps.Keys(i)) {
		all = append(all, Item{Text: text, Clusters: slices.Compact(i[text])})
	}
	return all
}
