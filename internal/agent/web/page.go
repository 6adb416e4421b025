package web

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

//go:embed page.html
var files embed.FS

// refusal is a form that the user submitted, and why its action failed.
type refusal struct {
	Action  string
	Request Request
	Error   error
}

type view struct {
	// Status is nil if the state cannot be read, and Error is then the cause.
	Status                 *agent.Status
	Error                  error
	Refusal                *refusal
	MayOperate, MayApprove bool
}

// RefusedPause returns what the user entered in a pause form that was refused, or nil.
func (v view) RefusedPause() *Request {
	if v.Refusal == nil || v.Refusal.Action != "pause" {
		return nil
	}
	return &v.Refusal.Request
}

// SeenPause identifies the pause that the page shows.
func (v view) SeenPause() string {
	if v.Status.Pause == nil {
		return noPause
	}
	return v.Status.Pause.Since.Format(time.RFC3339Nano)
}

// Changes returns the diff of a commit that is not fully deployed yet, or nil.
func (v view) Changes() *agent.Diff {
	if v.Status.Diff == nil || v.Status.Diff.Drift {
		return nil
	}
	return v.Status.Diff
}

// diffSubject changes when a diff's commit or content does, but not when what-if only runs again.
func diffSubject(d *agent.Diff) string {
	return fmt.Sprintf("%s %.8x", d.Commit, sha256.Sum256([]byte(d.Resources.Text())))
}

var page = webpage.MustParse[view](files, template.FuncMap{
	"tone":     func(phase state.Phase) string { return cmp.Or(tones[phase], "idle") },
	"syncTone": func(s agent.SyncState) string { return syncTones[s] },
	"subject":  diffSubject,
	"short":    func(commit string) string { return commit[:min(len(commit), 12)] },
}, "page.html")

var tones = map[state.Phase]string{
	state.Healthy: "good", state.Drifted: "warn",
	state.Deploying: "busy", state.Verifying: "busy", state.Scheduled: "busy",
	state.Waiting: "waiting", state.Soaking: "waiting", agent.Paused: "waiting",
	state.Invalid: "bad", state.Unhealthy: "bad", state.Failed: "bad", agent.Error: "bad",
}

var syncTones = map[agent.SyncState]string{agent.SyncPending: "idle", agent.SyncRunning: "busy", agent.SyncFinished: "idle", agent.SyncFailed: "bad"}

// showPage renders the page. refused is nil unless the page is the answer to a form whose action failed.
func showPage(w http.ResponseWriter, r *http.Request, a *agent.Agent, refused *refusal) {
	caller := httpauth.Caller(r.Context())
	frame := webpage.Frame{Product: "fluxfleet agent", User: caller.Name, Live: webpage.Root(r)}
	status, err := a.Status(r.Context())
	if err == nil {
		frame.Title = status.Name + " · " + string(status.State)
	}
	code := statusCode(err)
	if refused != nil {
		code = statusCode(refused.Error)
	}
	page.Write(w, r, code, frame, view{status, err, refused, caller.Has(httpauth.Operator), caller.Has(httpauth.Approver)})
}
