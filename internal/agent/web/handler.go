// Package web serves the agent's status page and API, and has a client for that API.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

const maxRequestSize = 16 << 10

// Request holds the fields of any action, from a JSON body or a form.
type Request struct {
	// Reason and For, a duration, are for pause.
	Reason string `json:"reason,omitempty"`
	For    string `json:"for,omitempty"`
	// Commit is for approve.
	Commit string `json:"commit,omitempty"`
}

type action struct {
	role httpauth.Role
	do   func(ctx context.Context, by string, r Request) error
}

func actions(a *agent.Agent) map[string]action {
	return map[string]action{
		"sync":    {httpauth.Operator, func(ctx context.Context, _ string, _ Request) error { return a.Sync(ctx) }},
		"resume":  {httpauth.Operator, func(ctx context.Context, by string, _ Request) error { return a.Resume(ctx, by) }},
		"approve": {httpauth.Approver, func(ctx context.Context, by string, r Request) error { return a.Approve(ctx, by, r.Commit) }},
		"pause": {httpauth.Operator, func(ctx context.Context, by string, r Request) error {
			duration, err := time.ParseDuration(r.For)
			if r.For != "" && (err != nil || duration == 0) {
				return problem.Errorf("for: give a duration such as 30m or 2h, or leave it out")
			}
			return a.Pause(ctx, by, r.Reason, duration)
		}},
	}
}

// Handler serves the page and the API. Every route requires sign-in except /healthz, the stylesheet, the script,
// and /webhook, which has its own secret.
func Handler(a *agent.Agent, identify httpauth.Identify) http.Handler {
	mux := http.NewServeMux()
	guard := func(pattern string, role httpauth.Role, handle http.HandlerFunc) {
		mux.Handle(pattern, identify.Require(role, http.MaxBytesHandler(handle, maxRequestSize)))
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	for _, path := range webpage.AssetPaths {
		mux.HandleFunc("GET "+path, webpage.Asset)
	}
	mux.HandleFunc("GET /refresh.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "refresh.js") })
	mux.Handle("POST /webhook", a.Webhook())
	guard("GET /metrics", httpauth.Viewer, a.Metrics)
	guard("GET /{$}", httpauth.Viewer, func(w http.ResponseWriter, r *http.Request) { showPage(w, r, a, nil) })
	guard("GET /api/status", httpauth.Viewer, func(w http.ResponseWriter, r *http.Request) { respond(w, r, a, nil) })
	for name, action := range actions(a) {
		guard("POST /api/"+name, action.role, func(w http.ResponseWriter, r *http.Request) {
			request, err := decode(r.Body)
			if err == nil {
				err = action.do(r.Context(), httpauth.Caller(r.Context()).Name, request)
			}
			respond(w, r, a, err)
		})
		guard("POST /"+name, action.role, func(w http.ResponseWriter, r *http.Request) {
			request := Request{r.PostFormValue("reason"), r.PostFormValue("for"), r.PostFormValue("commit")}
			if err := action.do(r.Context(), httpauth.Caller(r.Context()).Name, request); err != nil {
				showPage(w, r, a, err)
			} else {
				webpage.Redirect(w, r, "/")
			}
		})
	}
	return webpage.Secure(mux)
}

func decode(body io.Reader) (request Request, err error) {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return request, problem.Errorf("invalid request body: %v; send a JSON object of at most 16 KiB, with reason and for, or with commit", err)
	}
	return request, nil
}

// respond writes err if it is not nil, and otherwise the status.
func respond(w http.ResponseWriter, r *http.Request, a *agent.Agent, err error) {
	var status *agent.Status
	if err == nil {
		status, err = a.Status(r.Context())
	}
	if err != nil {
		http.Error(w, err.Error(), statusCode(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status) // fails only if the caller has disconnected
}

func statusCode(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, problem.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, agent.ErrStale):
		return http.StatusConflict
	default:
		return http.StatusServiceUnavailable
	}
}
