package portal

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/view"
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
	Fleets []view.FleetSummary `json:"fleets"`
}

func (c call) fleets(noBody) (fleetList, error) {
	list := fleetList{[]view.FleetSummary{}}
	for _, s := range c.visibleFleets() {
		summary := view.FleetSummary{Name: s.Name(), Clusters: map[rollout.ClusterState]int{}}
		status, err := s.Status(c.ctx)
		if err != nil {
			summary.Error = err.Error()
		} else {
			summary.Run = status.Run
			summary.Runs = status.Runs
			summary.Clusters = view.CountStates(status.Clusters)
		}
		list.Fleets = append(list.Fleets, summary)
	}
	return list, nil
}

var statusParameters = []parameter{{"live", "query", "boolean", "Check each cluster's health now. By default the status has the latest background checks, which is faster"}}

func (c call) status(noBody) (*rollout.Status, error) {
	switch c.r.URL.Query().Get("live") {
	case "", "false":
		return c.fleet.Status(c.ctx)
	case "true":
		return c.fleet.LiveStatus(c.ctx)
	}
	return nil, badField("live", "use true or false")
}

var historyParameters = []parameter{
	{"cluster", "query", "string", "Exclude the entries about other clusters"},
	{"run", "query", "string", "Take only the entries of this run"},
	{"before", "query", "integer", "The value of `next` from the previous page"},
	{"limit", "query", "integer", fmt.Sprintf("The number of entries, at most %d. The default is 100", maxPage)},
}

type historyPage struct {
	Entries []rollout.Entry `json:"entries"`
	// Next is the value of ?before= for the next page. The last page has none.
	Next int `json:"next,omitempty"`
}

func (c call) history(noBody) (historyPage, error) {
	page, err := historyRequest(c.r.URL.Query())
	if err != nil {
		return historyPage{}, err
	}
	entries, err := c.fleet.Driver().History(c.ctx, page)
	return newHistoryPage(entries, page), err
}

// historyRequest asks for one entry more than the query does, which shows whether there is a next page.
func historyRequest(query url.Values) (rollout.Page, error) {
	before, err := intParameter("before", query.Get("before"), 0, 1, math.MaxInt32)
	if err != nil {
		return rollout.Page{}, err
	}
	limit, err := intParameter("limit", query.Get("limit"), 100, 1, maxPage)
	page := rollout.Page{Cluster: strings.TrimSpace(query.Get("cluster")), Run: strings.TrimSpace(query.Get("run")), Before: before, Limit: limit + 1}
	return page, err
}

func newHistoryPage(oldestFirst []rollout.Entry, request rollout.Page) historyPage {
	entries := append([]rollout.Entry{}, oldestFirst...)
	slices.Reverse(entries)
	limit := request.Limit - 1
	if len(entries) <= limit {
		return historyPage{Entries: entries}
	}
	return historyPage{Entries: entries[:limit], Next: entries[limit-1].ID}
}

func (c call) plan(request runRequest) (*rollout.Plan, error) {
	return c.fleet.Plan(c.ctx, request.forDriver(""))
}

func (c call) planRollback(request rollbackRequest) (*rollout.Plan, error) {
	return c.fleet.PlanRollback(c.ctx, request.forDriver(""))
}

func (c call) overview(noBody) (*overview.Overview, error) {
	return c.fleet.Driver().Overview().Overview(c.ctx, c.fleet.Checks())
}

var clusterParameters = []parameter{{"name", "query", "string", "The cluster's name"}}

type clusterDetail struct {
	overview.Cluster
	Check *overview.Check `json:"check,omitempty"`
	// Unchecked says why there is no check.
	Unchecked string `json:"unchecked,omitempty"`
}

func (c call) cluster(noBody) (clusterDetail, error) {
	cluster, check, err := c.checkedCluster(c.r.URL.Query().Get("name"), time.Now(), time.Minute)
	switch {
	case err != nil:
		return clusterDetail{}, err
	case check.IsPending:
		return clusterDetail{Cluster: *cluster, Unchecked: "the health check has not finished; ask again"}, nil
	case check.Err != nil:
		return clusterDetail{Cluster: *cluster, Unchecked: check.Err.Error()}, nil //nolint:nilerr // the rest of the cluster is still known
	default:
		return clusterDetail{Cluster: *cluster, Check: &check.Value}, nil
	}
}

// checkedCluster returns a cluster with a health check that is recent at some time, and waits a while for that.
func (c call) checkedCluster(name string, at time.Time, wait time.Duration) (*overview.Cluster, supervisor.Result[overview.Check], error) {
	var check supervisor.Result[overview.Check]
	reader := c.fleet.Driver().Overview()
	cluster, err := reader.Cluster(c.ctx, name, nil)
	if err != nil {
		return nil, check, err
	}
	if cluster == nil {
		return nil, check, &refusal{Message: fmt.Sprintf("the fleet has no cluster %.100q; see the overview", name), Field: "name", status: http.StatusNotFound}
	}
	check = c.fleet.Tree(c.ctx, name, supervisor.Visit{Opened: at, Changed: cluster.Touched}, wait)
	checked, err := reader.Cluster(c.ctx, name, c.fleet.Checks())
	return cmp.Or(checked, cluster), check, err
}
