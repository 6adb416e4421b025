package portal

import (
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (c call) live() { fmt.Fprintln(c.w, "ok") }

func (c call) ready() {
	if c.isClosed() {
		http.Error(c.w, "stopping", http.StatusServiceUnavailable)
		return
	}
	c.live()
}

type fleetList struct {
	Fleets []fleetSummary `json:"fleets"`
}

type fleetSummary struct {
	Name string       `json:"name"`
	Run  *rollout.Run `json:"run,omitempty"`
	// Clusters counts the clusters by state.
	Clusters map[rollout.ClusterState]int `json:"clusters"`
	// Error says why the fleet's run record cannot be read.
	Error string `json:"error,omitempty"`
}

func (c call) fleets(noBody) (fleetList, error) {
	list := fleetList{[]fleetSummary{}}
	for _, s := range c.visibleFleets() {
		summary := fleetSummary{Name: s.Name(), Clusters: map[rollout.ClusterState]int{}}
		status, err := s.Driver().Progress(c.ctx)
		if err != nil {
			summary.Error = err.Error()
		} else {
			summary.Run = status.Run
			summary.Clusters = countStates(status.Clusters)
		}
		list.Fleets = append(list.Fleets, summary)
	}
	return list, nil
}

func countStates(clusters []rollout.ClusterStatus) map[rollout.ClusterState]int {
	counts := map[rollout.ClusterState]int{}
	for _, c := range clusters {
		counts[c.State]++
	}
	return counts
}

var statusParameters = []parameter{{"live", "query", "boolean", "Check each cluster's current health. By default the status comes from the run record, which is faster"}}

func (c call) status(noBody) (*rollout.Status, error) {
	switch c.r.URL.Query().Get("live") {
	case "", "false":
		return c.fleet.Driver().Progress(c.ctx)
	case "true":
		return c.fleet.LiveStatus(c.ctx)
	}
	return nil, badField("live", "use true or false")
}

var historyParameters = []parameter{
	{"cluster", "query", "string", "Exclude the entries about other clusters"},
	{"before", "query", "integer", "The value of `next` from the previous page"},
	{"limit", "query", "integer", fmt.Sprintf("The number of entries, at most %d. The default is 100", maxPage)},
}

type historyPage struct {
	Entries []rollout.Entry `json:"entries"`
	// Next is the value of ?before= for the next page. The last page has none.
	Next int `json:"next,omitempty"`
}

func (c call) history(noBody) (historyPage, error) {
	query := c.r.URL.Query()
	before, err := intParameter("before", query.Get("before"), 0, 1, math.MaxInt32)
	if err != nil {
		return historyPage{}, err
	}
	limit, err := intParameter("limit", query.Get("limit"), 100, 1, maxPage)
	if err != nil {
		return historyPage{}, err
	}
	// One extra entry shows whether there is a next page.
	entries, err := c.fleet.Driver().History(c.ctx, rollout.Page{Cluster: query.Get("cluster"), Before: before, Limit: limit + 1})
	if err != nil {
		return historyPage{}, err
	}
	slices.Reverse(entries)
	if len(entries) <= limit {
		return historyPage{Entries: entries}, nil
	}
	return historyPage{Entries: entries[:limit], Next: entries[limit-1].ID}, nil
}

func (c call) plan(request runRequest) (*rollout.Plan, error) {
	return c.fleet.Plan(c.ctx, request.forDriver(""))
}
