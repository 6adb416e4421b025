package web

import (
	"cmp"
	"embed"
	"html/template"
	"net/http"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

//go:embed page.html refresh.js
var files embed.FS

type view struct {
	// Status is nil if the state cannot be read.
	Status                 *agent.Status
	Error                  error
	MayOperate, MayApprove bool
}

var page = webpage.MustParse[view](files, template.FuncMap{
	"tone":  func(phase state.Phase) string { return cmp.Or(tones[phase], "idle") },
	"short": func(commit string) string { return commit[:min(len(commit), 12)] },
}, "page.html")

var tones = map[state.Phase]string{
	state.Healthy: "good", state.Drifted: "warn",
	state.Deploying: "busy", state.Verifying: "busy", state.Scheduled: "busy",
	state.Waiting: "waiting", state.Soaking: "waiting", agent.Paused: "waiting",
	state.Invalid: "bad", state.Unhealthy: "bad", state.Failed: "bad", agent.Error: "bad",
}

// showPage renders the page, with the error of the action that the user submitted if that failed.
func showPage(w http.ResponseWriter, r *http.Request, a *agent.Agent, actionErr error) {
	caller := httpauth.Caller(r.Context())
	frame := webpage.Frame{Product: "fluxfleet agent", User: caller.Name}
	status, err := a.Status(r.Context())
	if err == nil {
		frame.Title = status.Name + " · " + string(status.State)
	}
	if actionErr != nil {
		err = actionErr
	}
	page.Write(w, r, statusCode(err), frame, view{status, err, caller.Has(httpauth.Operator), caller.Has(httpauth.Approver)})
}
