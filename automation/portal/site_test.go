package portal

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

// site is a portal mounted under a prefix of another server. A caller's name lists their roles, as operator+approver.
type site struct {
	*Portal
	*fleettest.World
	t      *testing.T
	url    string
	client *http.Client
	// document is the OpenAPI document, against which every API response is validated.
	document any
	schemas  *jsonschema.Compiler
	// errors counts those that the portal has logged.
	errors *lineCounter
	// browser is the first tab of the site's browser, once a page has been opened.
	browser *browser.Tab
}

type lineCounter struct{ atomic.Int32 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

const userHeader = "X-User"

func newSite(t *testing.T, w *fleettest.World, watch time.Duration) *site {
	errors := new(lineCounter)
	log := slog.New(slog.NewTextHandler(errors, &slog.HandlerOptions{Level: slog.LevelError}))
	s := &site{World: w, t: t, errors: errors, Portal: New(Options{Log: log, Identify: func(r *http.Request, fleet string) (Identity, bool) {
		name := r.Header.Get(userHeader)
		identity := Identity{Name: name}
		for role := range strings.SplitSeq(name, "+") {
			if fleet == w.Name || strings.HasSuffix(name, "+everywhere") {
				identity.Roles = append(identity.Roles, Role(role))
			}
		}
		return identity, name != ""
	}})}
	require.NoError(t, s.Add(w.Context(), Fleet{Load: w.Load, Options: w.Options, Watch: watch, HealthInterval: 200 * time.Millisecond}))
	host := http.NewServeMux()
	host.Handle("/a/b/", http.StripPrefix("/a/b", s.Portal))
	server := httptest.NewServer(host)
	t.Cleanup(func() {
		assert.NoError(t, s.Close())
		server.Close()
	})
	s.url = server.URL + "/a/b"
	s.client = server.Client()

	response := s.send("", "GET", "/openapi.json", "")
	defer response.Body.Close()
	var err error
	s.document, err = jsonschema.UnmarshalJSON(response.Body)
	require.NoError(t, err)
	s.schemas = jsonschema.NewCompiler()
	require.NoError(t, s.schemas.AddResource("openapi.json", s.document))
	return s
}

// send takes a path as it appears in the route table, and extra headers as alternating names and values.
func (s *site) send(user, method, path, body string, headers ...string) *http.Response {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+strings.NewReplacer("{fleet}", s.Name, "{$}", "").Replace(path), strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set(userHeader, user)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	return response
}

// ask sends a request, requires a status, validates the request and the response against the OpenAPI
// document, and returns the response body.
func (s *site) ask(status int, user, method, path, body string, headers ...string) string {
	s.t.Helper()
	response := s.send(user, method, path, body, headers...)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, status, response.StatusCode, "%s %s: %s", method, path, answer)
	if route, _, _ := strings.Cut(path, "?"); strings.HasPrefix(route, "/api/") && !strings.Contains(route, "/other/") {
		operation := "openapi.json#/paths/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(route) + "/" + strings.ToLower(method)
		if response.Header.Get("Content-Type") == "application/json" {
			s.conforms(operation+"/responses/"+strconv.Itoa(status), string(answer))
		}
		if body != "" && status == http.StatusOK {
			s.conforms(operation+"/requestBody", body)
		}
	}
	return string(answer)
}

func (s *site) conforms(place, text string) {
	s.t.Helper()
	schema, err := s.schemas.Compile(place + "/content/application~1json/schema")
	require.NoError(s.t, err, "the OpenAPI document has no schema here")
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(s.t, err)
	require.NoError(s.t, schema.Validate(value), text)
}

func (s *site) post(status int, user, command, body string, headers ...string) string {
	s.t.Helper()
	return s.ask(status, user, "POST", apiPath+command, body, headers...)
}

func get[T any](s *site, path string) (answer T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ask(http.StatusOK, "viewer", "GET", path, "")), &answer))
	return answer
}

// await returns once a run is in a state.
func (s *site) await(id string, state rollout.RunState) *rollout.Status {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		status := get[*rollout.Status](s, apiPath+"status")
		if status.Run != nil && status.Run.ID == id && status.Run.State == state {
			return status
		}
		require.True(s.t, time.Now().Before(deadline), "waiting for run %s to be %s: %+v", id, state, status.Run)
	}
}
