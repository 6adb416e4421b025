package portal

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

//go:embed pages
var pages embed.FS

func parseTemplate[T any](name string) webpage.Page[T] {
	return webpage.MustParse[T](pages, template.FuncMap{"tone": tone, "label": label, "revisions": revisions}, "pages/parts.html", "pages/"+name+".html")
}

var (
	indexTemplate   = parseTemplate[indexView]("index")
	fleetTemplate   = parseTemplate[fleetView]("fleet")
	planTemplate    = parseTemplate[planView]("plan")
	historyTemplate = parseTemplate[historyView]("history")
	errorTemplate   = parseTemplate[errorView]("error")
)

// nav is the data that every page has about its fleet and its user.
type nav struct {
	Fleet, Page            string
	IsOperator, IsApprover bool
}

func (c call) nav(page string) nav {
	n := nav{Page: page, IsOperator: c.caller.Has(httpauth.Operator), IsApprover: c.caller.Has(httpauth.Approver)}
	if c.fleet != nil {
		n.Fleet = c.fleet.Name()
	}
	return n
}

func (c call) frame(title string) webpage.Frame {
	return webpage.Frame{Product: "fluxfleet", Title: strings.TrimSpace(c.nav("").Fleet + " " + title), User: c.caller.Name, Host: webpage.Link(c.options.Home)}
}

func (c call) asset() { http.ServeFileFS(c.w, c.r, pages, "pages"+c.r.URL.Path) }

type errorView struct {
	nav
	Message string
}

type indexView struct {
	nav
	fleetList
}

func (c call) indexPage() {
	list, _ := c.fleets(noBody{}) // it never fails: a fleet's error is part of its summary
	if len(list.Fleets) == 1 {
		webpage.Redirect(c.w, c.r, "fleets/"+list.Fleets[0].Name+"/")
		return
	}
	indexTemplate.Write(c.w, c.r, http.StatusOK, c.frame("Fleets"), indexView{c.nav(""), list})
}

// progress returns the fleet's status. Its Run is the one that ?run= names, as long as that is open.
func (c call) progress() (*rollout.Status, error) {
	status, err := c.fleet.Driver().Progress(c.ctx)
	if err == nil {
		status.Run = cmp.Or(findRun(status, c.r.URL.Query().Get("run")), status.Run)
	}
	return status, err
}

func (c call) fleetPage() {
	status, err := c.progress()
	if err != nil {
		c.writeErrorPage(err)
		return
	}
	view := newFleetView(status, c.nav("overview"), c.r.URL.Query().Get("find"))
	view.BackgroundErrors = c.fleet.BackgroundErrors()
	title := ""
	if status.Run != nil {
		title = label(status.Run.State)
	}
	fleetTemplate.Write(c.w, c.r, http.StatusOK, c.frame(title), view)
}

type planView struct {
	nav
	Run   *rollout.Run
	Waves []rollout.PlannedWave
}

// planPage shows the plan. The overview loads it with ?wave= to show the changes next to the Approve button.
func (c call) planPage() {
	status, err := c.progress()
	if err != nil {
		c.writeErrorPage(err)
		return
	}
	var plan *rollout.Plan
	if run := status.Run; run != nil && run.Ended.IsZero() {
		plan, err = c.fleet.PlanRun(c.ctx, *run)
	} else {
		plan, err = c.plan(runRequest{})
	}
	if err != nil {
		c.writeErrorPage(err)
		return
	}
	wave := c.r.URL.Query().Get("wave")
	waves := slices.DeleteFunc(slices.Clone(plan.Waves), func(w rollout.PlannedWave) bool { return wave != "" && w.Name != wave })
	planTemplate.Write(c.w, c.r, http.StatusOK, c.frame("plan"), planView{c.nav("plan"), status.Run, waves})
}

type historyView struct {
	nav
	historyPage
	Cluster string
}

func (c call) historyPage() {
	page, err := c.history(noBody{})
	if err != nil {
		c.writeErrorPage(err)
		return
	}
	historyTemplate.Write(c.w, c.r, http.StatusOK, c.frame("history"), historyView{c.nav("history"), page, c.r.URL.Query().Get("cluster")})
}

// tones maps the label of a state to the CSS class that colors it.
var tones = map[string]string{
	"healthy": "good", "succeeded": "good", "unhealthy": "bad", "unreachable": "bad", "failed": "bad", "updating": "busy", "running": "busy",
	"awaiting approval": "waiting", "paused": "waiting", "soaking": "waiting", "suspended": "waiting",
	"queued": "waiting", "awaiting window": "waiting", "frozen": "waiting", "skipped": "warn", "aborted": "warn", "unlisted": "warn",
}

// tone and label accept any state type, of a run, a cluster or a history entry, because a template cannot
// convert between them.
func tone(state any) string { return cmp.Or(tones[label(state)], "idle") }

func label(state any) string { return strings.ReplaceAll(fmt.Sprint(state), "-", " ") }

func revisions(bySync map[string]string) string {
	var all []string
	for _, sync := range slices.Sorted(maps.Keys(bySync)) {
		all = append(all, sync+"@"+health.Short(bySync[sync]))
	}
	return strings.Join(all, " ")
}
