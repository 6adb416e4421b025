package view

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// maxCausesShown is how many causes are shown before the rest are folded away.
const maxCausesShown = 4

// Cause is a problem that some clusters share.
type Cause struct {
	State rollout.ClusterState
	// Message is that of the first cluster. The others' differ at most in their own names, pods and addresses.
	Message  string
	Clusters []string
}

// Causes groups clusters by their problems, the most common first.
type Causes struct {
	// Count is the number of clusters.
	Count       int
	Shown, Rest []Cause
}

// incidental matches a pod's name, and a host with its port.
var incidental = regexp.MustCompile(`\bpod \S+|[\w.-]+:\d{2,5}\b`)

func newCauses(clusters []rollout.ClusterStatus) Causes {
	var all []Cause
	indexOf := map[string]int{}
	for _, c := range clusters {
		key := string(c.State) + incidental.ReplaceAllString(strings.ReplaceAll(c.Message, c.Name, ""), "")
		if _, exists := indexOf[key]; !exists {
			indexOf[key] = len(all)
			all = append(all, Cause{State: c.State, Message: c.Message})
		}
		all[indexOf[key]].Clusters = append(all[indexOf[key]].Clusters, c.Name)
	}
	slices.SortStableFunc(all, func(a, b Cause) int { return len(b.Clusters) - len(a.Clusters) })
	shown := min(len(all), maxCausesShown)
	return Causes{Count: len(clusters), Shown: all[:shown], Rest: all[shown:]}
}

func isFailing(c rollout.ClusterStatus) bool { return tone(c.State) == "bad" }

func filter[T any](all []T, include func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(element T) bool { return !include(element) })
}
