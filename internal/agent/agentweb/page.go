package agentweb

import (
	"cmp"
	"embed"
	"html/template"
	"net/http"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

//go:embed page.html refresh.js
var files embed.FS

type view struct {
	// Status is nil if the state cannot be read.
	Status                 *agent.Status
	Refusal                error
	MayOperate, MayApprove bool
}

var page = webpage.MustParse[view](files, template.FuncMap{
	"tone":  func(state agentstate.Phase) string { return cmp.Or(tones[state], "idle") },
	"short": func(commit string) string { return commit[:min(len(commit), 12)] },
}, "page.html")

var tones = map[agentstate.Phase]string{
	agentstate.Healthy: "good", agentstate.Drifted: "warn",
	agentstate.Deploying: "busy", agentstate.Verifying: "busy", agentstate.Scheduled: "busy",
	agentstate.Waiting: "waiting", agentstate.Soaking: "waiting", agent.Paused: "waiting",
	agentstate.Invalid: "bad", agentstate.Unhealthy: "bad", agentstate.Failed: "bad", agent.Error: "bad",
}

func showPage(w http.ResponseWriter, r *http.Request, a *agent.Agent, refusal error) {
	caller := httpauth.Caller(r.Context())
	frame := webpage.Frame{Product: "fluxfleet agent", User: caller.Name}
	status, err := a.Status(r.Context())
	if refusal = cmp.Or(refusal, err); err == nil {
		frame.Title = status.Name + " · " + string(status.State)
	}
	page.Write(w, r, statusCode(refusal), frame, view{status, refusal, caller.Has(httpauth.Operator), caller.Has(httpauth.Approver)})
}
