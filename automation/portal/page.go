package portal

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/review"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/view"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

// fleetPage is one of the pages about a fleet.
type fleetPage struct {
	// name is its path below the fleet's.
	name   string
	render func(call, pageRequest) error
}

// fleetPages returns the pages, the overview first.
func fleetPages() []fleetPage {
	return []fleetPage{
		{"", call.overviewPage}, {"run", call.runPage}, {"cluster", call.clusterPage},
		{"plan", call.planPage}, {"rollback", call.rollbackPage}, {"history", call.historyPage},
	}
}

// findPage returns the page with a name or, if there is none, the overview.
func findPage(name string) fleetPage {
	pages := fleetPages()
	return pages[max(0, slices.IndexFunc(pages, func(p fleetPage) bool { return p.name == name }))]
}

// openedParameter carries, in the requests with which a page refreshes itself, the time at which it was opened.
const openedParameter = "opened"

// pageRequest is what a page is rendered from.
type pageRequest struct {
	view.Page
	status int
	opened time.Time
	// live is the URL from which it refreshes itself.
	live string
}

// show renders a page. failure is the error of the form that was submitted from it, if any.
func (c call) show(page fleetPage, query url.Values, failure error) {
	request := pageRequest{status: http.StatusOK, opened: time.Now()}
	if failure != nil {
		request.status = refusalOf(failure).status
	}
	if micros, err := strconv.ParseInt(query.Get(openedParameter), 10, 64); err == nil && time.UnixMicro(micros).Before(request.opened) {
		request.opened = time.UnixMicro(micros)
	}
	query.Set(openedParameter, strconv.FormatInt(request.opened.UnixMicro(), 10))
	request.live = view.URL(page.name, query)
	query.Del(openedParameter)
	request.Page = c.basePage(page.name, query, failure)
	if err := page.render(c, request); err != nil {
		c.writeErrorPage(cmp.Or(failure, err))
	}
}

func (c call) basePage(name string, query url.Values, failure error) view.Page {
	page := view.Page{
		Name: name, Query: query, Failure: failure,
		User: c.caller.Name, IsOperator: c.caller.Has(httpauth.Operator), IsApprover: c.caller.Has(httpauth.Approver),
	}
	if c.fleet != nil {
		page.Fleet = c.fleet.Name()
	}
	return page
}

func (c call) frame(title, live string) webpage.Frame {
	if c.fleet != nil {
		title = strings.TrimPrefix(title+" · "+c.fleet.Name(), " · ")
	}
	return webpage.Frame{Product: "fluxfleet", Title: title, User: c.caller.Name, Host: webpage.Link(c.options.Home), Live: live}
}

func (c call) indexPage() {
	list, _ := c.fleets(noBody{}) // it never fails: a fleet's error is part of its summary
	if len(list.Fleets) == 1 && !c.r.URL.Query().Has("all") {
		webpage.Redirect(c.w, c.r, "fleets/"+list.Fleets[0].Name+"/")
		return
	}
	index := view.IndexPage{Page: c.basePage("index", nil, nil), Fleets: list.Fleets}
	view.Index.Write(c.w, c.r, http.StatusOK, c.frame("Fleets", "./?all"), index)
}

func (c call) overviewPage(request pageRequest) error {
	fleet, err := c.overview(noBody{})
	if err != nil {
		return err
	}
	positions := c.fleet.Positions(c.ctx, request.visitOf(fleet))
	page := view.NewOverviewPage(request.Page, fleet, positions, c.fleet.BackgroundErrors())
	view.Overview.Write(c.w, c.r, request.status, c.frame(page.Title(), request.live), page)
	return nil
}

// visitOf returns the visit of a page whose results depend on the fleet's runs.
func (r pageRequest) visitOf(fleet *overview.Overview) supervisor.Visit {
	return supervisor.Visit{Opened: r.opened, Changed: fleet.LastMilestone()}
}

func (c call) runPage(request pageRequest) error {
	run, status, err := c.findRun(request.Query.Get("id"))
	if err != nil {
		return err
	}
	page := view.NewRunPage(request.Page, *run, status)
	if wave := run.AwaitedApproval(); wave != nil {
		plan := rollout.Request{Run: run.ID, Wave: wave.Name, ListCommits: true}
		page.SetPlan(c.fleet.Review(c.ctx, plan, overview.Standing(*wave), supervisor.Visit{Opened: request.opened}))
	}
	view.Run.Write(c.w, c.r, request.status, c.frame(page.Title(), request.live), page)
	return nil
}

func (c call) findRun(id string) (*overview.Run, *rollout.Status, error) {
	run, status, err := c.fleet.Driver().Overview().Run(c.ctx, id, c.fleet.Checks())
	if err == nil && run == nil {
		err = &refusal{Message: fmt.Sprintf("there is no run %.20q among the last 200; see the history", id), status: http.StatusNotFound}
	}
	return run, status, err
}

// planKey keeps the plan of a page from being that of an open run which could advance, as the page's own key does for its rollout.
const planKey = "page"

func (c call) planPage(request pageRequest) error {
	fleet, err := c.overview(noBody{})
	if err != nil {
		return err
	}
	options := optionsIn[runRequest](request.Query)
	var in runRequest
	result := supervisor.Result[*review.Review]{Err: decodeForm(options, &in)}
	if result.Err == nil {
		in.ListCommits = true
		result = c.fleet.Review(c.ctx, in.forDriver(planKey), fleet.StandingFor(in.Run), request.visitOf(fleet))
	}
	view.Plan.Write(c.w, c.r, request.status, c.frame("Plan", request.live), view.NewRolloutPage(request.Page, fleet, options, result))
	return nil
}

func (c call) rollbackPage(request pageRequest) error {
	fleet, err := c.overview(noBody{})
	if err != nil {
		return err
	}
	options := optionsIn[rollbackRequest](request.Query)
	var in rollbackRequest
	result := supervisor.Result[*review.Review]{Err: decodeForm(options, &in)}
	if result.Err == nil {
		in.ListCommits = true
		result = c.fleet.ReviewRollback(c.ctx, in.forDriver(""), request.visitOf(fleet))
	}
	view.Plan.Write(c.w, c.r, request.status, c.frame("Roll back", request.live), view.NewRollbackPage(request.Page, fleet, options, result))
	return nil
}

// clusterHistorySize is how many entries of the history a cluster's page shows.
const clusterHistorySize = 12

func (c call) clusterPage(request pageRequest) error {
	name := request.Query.Get("name")
	cluster, check, err := c.checkedCluster(name, request.opened, 0)
	if err != nil {
		return err
	}
	page := view.NewClusterPage(request.Page, cluster, check)
	if page.ShowsDrift() {
		page.SetDrift(c.fleet.Drift(c.ctx, name, supervisor.Visit{Opened: request.opened, Changed: cluster.Touched}))
	}
	page.History, _ = c.historyList(rollout.Page{Cluster: name, Limit: clusterHistorySize + 1}, cluster.Syncs)
	view.Cluster.Write(c.w, c.r, request.status, c.frame(name+" "+string(cluster.Status.State), request.live), page)
	return nil
}

func (c call) historyPage(request pageRequest) error {
	wanted, err := historyRequest(request.Query)
	if err != nil {
		return err
	}
	fleet, err := c.overview(noBody{})
	if err != nil {
		return err
	}
	page := view.HistoryPage{Page: request.Page}
	page.History, page.Next = c.historyList(wanted, fleet.Syncs)
	view.History.Write(c.w, c.r, request.status, c.frame("History", request.live), page)
	return nil
}

// historyList returns some entries, and the value of ?before= for those that follow. The syncs describe their revisions.
func (c call) historyList(wanted rollout.Page, syncs []overview.Sync) (list view.HistoryList, next int) {
	result := c.fleet.History(c.ctx, wanted)
	page := newHistoryPage(result.Value, wanted)
	list = view.NewHistoryList(page.Entries, syncs)
	list.IsPending = result.IsPending
	list.Err = result.Err
	return list, page.Next
}
