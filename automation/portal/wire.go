package portal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// The limits of a request.
const (
	maxBody    = 64 << 10
	maxText    = 1000
	maxPage    = 500
	maxStreams = 1000
)

// refusal is the body of an answer that says no.
type refusal struct {
	Message string `json:"error"`
	// Field is the field, parameter or header that is to blame, if one is.
	Field  string `json:"field,omitempty"`
	status int
}

func (r *refusal) Error() string { return r.Message }

func badField(field, format string, args ...any) error {
	return &refusal{field + ": " + fmt.Sprintf(format, args...), field, http.StatusBadRequest}
}

func (p *Portal) errNoFleet(name string) error {
	if _, isOpen := p.served(); !isOpen {
		return &refusal{Message: "the portal is stopping; try again in a moment", status: http.StatusServiceUnavailable}
	}
	return &refusal{fmt.Sprintf("there is no fleet %q; see /api/fleets", name), "fleet", http.StatusNotFound}
}

// fieldOfFlag turns the driver's names for the parts of a request, which are the command's, into ours.
var fieldOfFlag = map[string]string{"--select": "select", "--revision": "revisions", "--sync": "syncs", "--from": "from", "--hotfix": "reason", "--allow-delete": "allowDelete"}

func refusalOf(err error) *refusal {
	if r, is := errors.AsType[*refusal](err); is {
		return r
	}
	r := &refusal{Message: err.Error(), status: http.StatusInternalServerError}
	switch problems, isMistake := errors.AsType[problem.List](err); {
	case errors.Is(err, rollout.ErrOwnRun):
		r.status = http.StatusForbidden
	case isAny(err, rollout.ErrConflict, rollout.ErrBusy, rollout.ErrNothingToRollBack):
		r.status = http.StatusConflict
	case isMistake:
		r.status, r.Field = http.StatusUnprocessableEntity, fieldOfFlag[problems[0].Path.String()]
	case errors.Is(err, rollout.ErrChecks):
		r.status = http.StatusUnprocessableEntity
	}
	return r
}

// refuse answers a program with JSON, and a person with a page.
func (c call) refuse(isAPI bool, err error) {
	if r := refusalOf(err); isAPI {
		c.writeJSON(r.status, r)
	} else {
		refusalPage.Write(c.w, c.r, r.status, c.frame("Not done"), refusalView{c.nav(""), r.Message})
	}
}

func (c call) writeJSON(status int, body any) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // the reader has left
}

// noBody is the input of a route that takes none.
type noBody struct{}

// endpoint makes a route of a function, and documents its types.
func endpoint[In, Out any](method, path string, role Role, doc operation, do func(call, In) (Out, error)) route {
	if doc.answer = reflect.TypeFor[Out](); method == http.MethodPost {
		doc.body = reflect.TypeFor[In]()
	}
	return route{method, path, role, func(c call) {
		var in In
		var out Out
		err := decode(c.r.Body, &in)
		if err == nil {
			out, err = do(c, in)
		}
		if err != nil {
			c.refuse(true, err)
		} else {
			c.writeJSON(http.StatusOK, out)
		}
	}, &doc}
}

// form makes the same function take a page's form, whose fields are all text.
func form[In, Out any](do func(call, In) (Out, error)) func(call) {
	return func(c call) {
		var in In
		err := c.r.ParseForm()
		fields := map[string]string{}
		for name := range c.r.PostForm {
			fields[name] = c.r.PostForm.Get(name)
		}
		if err != nil {
			err = misread(err)
		} else if encoded, _ := json.Marshal(fields); len(fields) > 0 {
			err = decode(strings.NewReader(string(encoded)), &in)
		}
		if err == nil {
			_, err = do(c, in)
		}
		if err != nil {
			c.refuse(false, err)
			return
		}
		c.w.Header().Set("Location", "./")
		c.w.WriteHeader(http.StatusSeeOther)
	}
}

// decode takes an empty body for an empty object.
func decode[In any](body io.Reader, into *In) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return misread(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return misread(cmp.Or(err, errors.New("more follows the object")))
	}
	for field, value := range reflect.ValueOf(*into).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); value.Kind() == reflect.String && value.Len() > maxText {
			return badField(name, "it is longer than %d bytes; shorten it", maxText)
		} else if value.IsZero() && field.Tag.Get("json") == name {
			return badField(name, "it is missing; see /openapi.json")
		}
	}
	return nil
}

func misread(err error) error {
	if _, is := errors.AsType[*http.MaxBytesError](err); is {
		return &refusal{fmt.Sprintf("body: it is larger than %d KiB; send less", maxBody>>10), "body", http.StatusRequestEntityTooLarge}
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return badField(cmp.Or(wrong.Field, "body"), "a JSON %s does not fit here; see /openapi.json", wrong.Value)
	}
	if quoted, is := strings.CutPrefix(err.Error(), "json: unknown field "); is {
		name, _ := strconv.Unquote(quoted)
		return badField(fmt.Sprintf("%.100s", name), "there is no such field; see /openapi.json")
	}
	return badField("body", "%v; send one JSON object", err)
}

// number reads a parameter that may be missing.
func number(name, text string, otherwise, least, most int) (int, error) {
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, badField(name, "give a whole number from %d to %d", least, most)
	}
	return n, nil
}
