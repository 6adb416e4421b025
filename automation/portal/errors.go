package portal

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/fluxfleet/fluxfleet/automation/portal/internal/view"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// refusal is the body of an error response. Like the other request and response types, its name appears in
// the OpenAPI document, and so in generated clients.
type refusal struct {
	Message string `json:"error"`
	// Field is the field, parameter or header that caused the error, if any.
	Field  string `json:"field,omitempty"`
	status int
}

func (r *refusal) Error() string { return r.Message }

func badField(field, format string, args ...any) error {
	return &refusal{Message: field + ": " + fmt.Sprintf(format, args...), Field: field, status: http.StatusBadRequest}
}

// fieldOfFlag maps the path of a problem in a request, which the driver gives as a command-line flag, to the
// API's field.
var fieldOfFlag = map[string]string{
	"--select": "select", "--revision": "revisions", "--sync": "syncs", "--from": "from", "--hotfix": "reason", "--allow-delete": "allowDelete",
	"--ignore-windows": "reason", "--reason": "reason", "--until": "until", "--to": "to",
}

// refusalOf chooses the HTTP status for an error.
func refusalOf(err error) *refusal {
	if r, isRefusal := errors.AsType[*refusal](err); isRefusal {
		return r
	}
	r := &refusal{Message: err.Error(), status: http.StatusInternalServerError}
	problems, isInvalidInput := errors.AsType[problem.List](err)
	switch {
	case errors.Is(err, rollout.ErrOwnRun):
		r.status = http.StatusForbidden
	case errors.Is(err, rollout.ErrConflict), errors.Is(err, rollout.ErrBusy), errors.Is(err, rollout.ErrNothingToRollBack):
		r.status = http.StatusConflict
	case isInvalidInput:
		r.status = http.StatusUnprocessableEntity
		r.Field = fieldOfFlag[problems[0].Path.String()]
	case errors.Is(err, rollout.ErrChecks):
		r.status = http.StatusUnprocessableEntity
	}
	return r
}

// writeError responds with JSON on a route of the API, and with a page on any other.
func (c call) writeError(route route, err error) {
	if route.doc != nil {
		c.writeErrorJSON(err)
	} else {
		c.writeErrorPage(err)
	}
}

func (c call) writeErrorJSON(err error) {
	r := refusalOf(err)
	c.writeJSON(r.status, r)
}

func (c call) writeErrorPage(err error) {
	r := refusalOf(err)
	view.Error.Write(c.w, c.r, r.status, c.frame("Request failed", ""), c.basePage("error", nil, err))
}
