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
)

// The limits of a request.
const (
	maxBody    = 64 << 10
	maxText    = 1000
	maxPage    = 500
	maxStreams = 1000
)

func (c call) writeJSON(status int, body any) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // it fails only if the client has gone away
}

// noBody is the input of a route that takes none.
type noBody struct{}

// endpoint turns a function into a JSON route, and documents its request and response types.
func endpoint[In, Out any](method, path string, role Role, doc operation, do func(call, In) (Out, error)) route {
	doc.response = reflect.TypeFor[Out]()
	if method == http.MethodPost {
		doc.body = reflect.TypeFor[In]()
	}
	handle := func(c call) {
		var in In
		if err := decode(c.r.Body, &in); err != nil {
			c.writeErrorJSON(err)
			return
		}
		out, err := do(c, in)
		if err != nil {
			c.writeErrorJSON(err)
			return
		}
		c.writeJSON(http.StatusOK, out)
	}
	return route{method, path, role, handle, &doc}
}

// command returns the two routes of a function that changes something: that of the API, and that of its form.
func command[In, Out any](role Role, doc operation, do func(call, In) (Out, error)) []route {
	return []route{endpoint("POST", apiPath+doc.id, role, doc, do), {"POST", pagePath + doc.id, role, form(do), nil}}
}

// decode reads one JSON object, and treats an empty body as an empty object. A field without omitempty
// is required.
func decode[In any](body io.Reader, into *In) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return classifyBodyError(err)
	}
	_, err := decoder.Token()
	if err == nil {
		err = errors.New("unexpected data after the object")
	}
	if !errors.Is(err, io.EOF) {
		return classifyBodyError(err)
	}
	for field, value := range reflect.ValueOf(*into).Fields() {
		name, _, isOptional := strings.Cut(field.Tag.Get("json"), ",")
		if value.Kind() == reflect.String && value.Len() > maxText {
			return badField(name, "it is longer than %d bytes; shorten it", maxText)
		}
		if value.IsZero() && !isOptional {
			return badField(name, "it is missing; see /openapi.json")
		}
	}
	return nil
}

// classifyBodyError turns an error from reading a request's body into a refusal that names the field.
func classifyBodyError(err error) error {
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		message := fmt.Sprintf("body: it is larger than %d KiB; send a smaller request", maxBody>>10)
		return &refusal{Message: message, Field: "body", status: http.StatusRequestEntityTooLarge}
	}
	if typeErr, isWrongType := errors.AsType[*json.UnmarshalTypeError](err); isWrongType {
		return badField(cmp.Or(typeErr.Field, "body"), "a JSON %s is the wrong type here; see /openapi.json", typeErr.Value)
	}
	// encoding/json has no error type for an unknown field.
	if quoted, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field "); isUnknown {
		name, _ := strconv.Unquote(quoted)
		return badField(fmt.Sprintf("%.100s", name), "there is no such field; see /openapi.json")
	}
	return badField("body", "%v; send one JSON object", err)
}

// intParameter parses an optional integer parameter, and checks its range.
func intParameter(name, text string, fallback, minimum, maximum int) (int, error) {
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < minimum || n > maximum {
		return 0, badField(name, "use an integer from %d to %d", minimum, maximum)
	}
	return n, nil
}
