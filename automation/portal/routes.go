package portal

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/view"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

const (
	apiPath  = "/api/fleets/{fleet}/"
	pagePath = "/fleets/{fleet}/"
	// anyone is the role of a route that needs no authentication.
	anyone Role = ""
)

// route defines a path, the role that it requires and its documentation, in one place.
type route struct {
	method, path string
	role         Role
	handle       func(call)
	// doc is nil for the routes that only a browser uses.
	doc *operation
}

// call is a request that has passed authorization.
type call struct {
	*Portal
	w http.ResponseWriter
	r *http.Request
	// ctx carries the actor, and ends with the request or when its fleet is closed.
	ctx    context.Context
	caller httpauth.Identity
	// fleet is nil for a route that is not about one fleet.
	fleet *supervisor.Supervisor
	// key is the idempotency key of a form, which cannot send a header.
	key string
}

func routeTable() []route {
	table := []route{
		{"GET", "/healthz", anyone, call.live, &operation{id: "health", summary: "Check that the process is alive", mediaType: "text/plain"}},
		{"GET", "/readyz", anyone, call.ready, &operation{id: "readiness", summary: "Check that the portal accepts requests. It returns 503 while it stops", mediaType: "text/plain"}},
		{"GET", "/openapi.json", anyone, call.openAPI, &operation{id: "openapi", summary: "Get this document", mediaType: "application/json"}},
		{"GET", "/metrics", Viewer, call.metrics, &operation{id: "metrics", summary: "Get Prometheus metrics of the fleets that the caller may view", mediaType: "text/plain"}},
		endpoint("GET", "/api/fleets", Viewer, operation{id: "fleets", summary: "List the fleets that the caller may view"}, call.fleets),
		endpoint("GET", apiPath+"status", Viewer, operation{id: "status", summary: "Get the open runs or the latest, and each cluster's state", parameters: statusParameters}, call.status),
		endpoint("GET", apiPath+"history", Viewer, operation{id: "history", summary: "Get a page of the history, newest first", parameters: historyParameters}, call.history),
		{"GET", apiPath + "events", Viewer, call.events, &operation{
			id: "events", summary: "Stream the history. Each event's data is an Entry, and its id is that entry's ID", mediaType: "text/event-stream", parameters: eventParameters,
		}},
		endpoint("POST", apiPath+"plan", Viewer, operation{id: "plan", summary: "Get what a rollout would change. Failed pre-checks are part of the plan"}, call.plan),
		endpoint("POST", apiPath+"plan-rollback", Viewer, operation{id: "plan-rollback", summary: "Get what a rollback would change"}, call.planRollback),
		endpoint("GET", apiPath+"overview", Viewer, operation{id: "overview", summary: "Get what runs where, what is on its way, and how each run's waves have fared"}, call.overview),
		endpoint("GET", apiPath+"cluster", Viewer, operation{id: "cluster", summary: "Check one cluster now, and get its syncs, pins and tree of objects", parameters: clusterParameters}, call.cluster),

		{"GET", "/portal.css", anyone, func(c call) { view.Stylesheet(c.w, c.r) }, nil},
		{"GET", "/{$}", Viewer, call.indexPage, nil},
	}
	for _, path := range webpage.AssetPaths {
		table = append(table, route{"GET", path, anyone, func(c call) { webpage.Asset(c.w, c.r) }, nil})
	}
	for _, p := range fleetPages() {
		table = append(table, route{"GET", pagePath + cmp.Or(p.name, "{$}"), Viewer, func(c call) { c.show(p, c.r.URL.Query(), nil) }, nil})
	}
	return slices.Concat(
		table,
		command(Operator, operation{id: "rollout", summary: "Start a run, which continues in the background", parameters: keyParameters}, call.rollout),
		command(Operator, operation{id: "rollback", summary: "Start a run that rolls back the latest change, and abort the runs that would ship it again", parameters: keyParameters}, call.rollback),
		steeringRoutes(),
	)
}

func (p *Portal) routes() http.Handler {
	mux := http.NewServeMux()
	for _, r := range routeTable() {
		counter := p.requests.MustCurryWith(prometheus.Labels{"route": r.path})
		mux.Handle(r.method+" "+r.path, promhttp.InstrumentHandlerCounter(counter, p.authorize(r)))
	}
	mux.HandleFunc("GET /fleets/{fleet}", func(w http.ResponseWriter, r *http.Request) { // the mux's own redirect would lose the prefix
		webpage.Redirect(w, r, r.URL.EscapedPath()+"/")
	})
	return webpage.Secure(mux)
}

// authorize lets through only callers who have the route's role. It checks that before it reveals whether a
// fleet exists.
func (p *Portal) authorize(route route) http.Handler {
	handle := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := httpauth.Caller(r.Context())
		c := call{Portal: p, w: w, r: r, caller: caller, ctx: rollout.WithActor(r.Context(), caller.Name)}
		if name := r.PathValue("fleet"); name != "" {
			detach, err := c.attachFleet(name)
			if err != nil {
				c.writeError(route, err)
				return
			}
			defer detach()
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		route.handle(c)
	})
	if route.role == anyone {
		return handle
	}
	return httpauth.Identify(func(r *http.Request) (httpauth.Identity, bool) {
		caller, authenticated := p.identify(r, r.PathValue("fleet"))
		// A route that lists fleets is open to every authenticated caller, because it shows only their own.
		if r.PathValue("fleet") == "" {
			caller.Roles = append(caller.Roles, httpauth.Viewer)
		}
		return caller, authenticated
	}).Require(httpauth.Role(route.role), handle)
}

// identify calls Options.Identify, and drops any role that the portal does not define.
func (p *Portal) identify(r *http.Request, fleet string) (caller httpauth.Identity, authenticated bool) {
	if p.options.Identify == nil {
		return caller, false
	}
	identity, authenticated := p.options.Identify(r, fleet)
	for _, role := range identity.Roles {
		if role == Viewer || role == Operator || role == Approver {
			caller.Roles = append(caller.Roles, httpauth.Role(role))
		}
	}
	caller.Name = identity.Name
	return caller, authenticated && caller.Name != ""
}

// visibleFleets returns the fleets that the caller may view.
func (c call) visibleFleets() []*supervisor.Supervisor {
	var visible []*supervisor.Supervisor
	for _, s := range c.served() {
		caller, authenticated := c.identify(c.r, s.Name())
		if authenticated && caller.Has(httpauth.Viewer) {
			visible = append(visible, s)
		}
	}
	return visible
}
