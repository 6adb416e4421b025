// Package web serves the agent's status page and API, and has a client for that API.
package web

import (
	"cmp"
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

// noPause is the SeenPause of a sender who saw no pause.
const noPause = "none"

// Request holds the fields of any action, from a JSON body or a form.
type Request struct {
	// Reason and For, a duration, are for pause.
	Reason string `json:"reason,omitempty"`
	For    string `json:"for,omitempty"`
	// SeenPause is optional, for pause and resume. It is the "since" of the pause that the sender saw, or "none". The
	// request is refused while any other pause is in effect.
	SeenPause string `json:"seenPause,omitempty"`
	// Commit is for approve.
	Commit string `json:"commit,omitempty"`
}

// seenPause returns SeenPause in the form that agent.Agent takes.
func (r Request) seenPause() (*time.Time, error) {
	switch r.SeenPause {
	case "":
		return nil, nil
	case noPause:
		return new(time.Time), nil
	}
	since, err := time.Parse(time.RFC3339Nano, r.SeenPause)
	if err != nil {
		return nil, problem.Errorf("seenPause: give pause.since from the status, or %q, or leave it out", noPause)
	}
	return &since, nil
}

type action struct {
	role httpauth.Role
	do   func(ctx context.Context, by string, r Request) error
}

func actions(a *agent.Agent) map[string]action {
	return map[string]action{
		"sync":    {httpauth.Operator, func(ctx context.Context, _ string, _ Request) error { return a.Sync(ctx) }},
		"approve": {httpauth.Approver, func(ctx context.Context, by string, r Request) error { return a.Approve(ctx, by, r.Commit) }},
		"pause": {httpauth.Operator, func(ctx context.Context, by string, r Request) error {
			duration, err := time.ParseDuration(r.For)
			if r.For != "" && (err != nil || duration == 0) {
				return problem.Errorf("for: give a duration such as 30m or 2h, or leave it out")
			}
			seen, err := r.seenPause()
			if err != nil {
				return err
			}
			return a.Pause(ctx, by, r.Reason, duration, seen)
		}},
		"resume": {httpauth.Operator, func(ctx context.Context, by string, r Request) error {
			seen, err := r.seenPause()
			if err != nil {
				return err
			}
			return a.Resume(ctx, by, seen)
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
			request := readForm(r)
			if err := action.do(r.Context(), httpauth.Caller(r.Context()).Name, request); err != nil {
				showPage(w, r, a, &refusal{name, request, err})
			} else {
				webpage.Redirect(w, r, "/")
			}
		})
	}
	return webpage.Secure(mux)
}

// readForm always sets SeenPause, so that no form can override a pause that it did not show.
func readForm(r *http.Request) Request {
	return Request{
		Reason: r.PostFormValue("reason"), For: r.PostFormValue("for"), Commit: r.PostFormValue("commit"),
		SeenPause: cmp.Or(r.PostFormValue("seenPause"), noPause),
	}
}

func decode(body io.Reader) (request Request, err error) {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return request, problem.Errorf("invalid request body: %v; send a JSON object of at most 16 KiB, with reason, for and seenPause, or with commit", err)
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
	case errors.Is(err, agent.ErrStale), errors.Is(err, agent.ErrPauseChanged):
		return http.StatusConflict
	default:
		return http.StatusServiceUnavailable
	}
}
