package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/benchsupport"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

const (
	leadUser   = "lead@example.com"
	viewerUser = "guest@example.com"
	publicHost = "deploy.example.com"
	fleetPage  = "/fleets/acme/"
	fleetAPI   = "/api/fleets/acme/"
)

// proxiedPortal is `fluxfleet serve` behind oauth2-proxy, for a fleet of one fake cluster. Run 1 waits for approval of wave prod.
type proxiedPortal struct {
	*lab.AuthProxy
	t *testing.T
}

func startProxiedPortal(t *testing.T) proxiedPortal {
	git, stopGit, err := lab.StartGit(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stopGit)
	repository, err := git.NewRepository(t.Context(), "platform", t.TempDir())
	require.NoError(t, err)
	_, err = repository.Push(t.Context(), map[string]string{"apps/config.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: default}}"})
	require.NoError(t, err)
	inFleet(t, map[string]string{
		"users.txt": leadUser + " operator,approver\n* viewer\n",
		"fleet.yaml": fmt.Sprintf(`name: acme
waves: [{name: prod, approval: true}]
clusters:
  prod:
    kubernetes: {context: prod}
    flux: {install: false}
    syncs: {platform: {git: {url: %q}, kustomizations: {apps: {path: apps}}}}
`, repository.URL),
	})
	onFakes := benchsupport.NewFakes().Context(t.Context())
	require.Equal(t, exitWaiting, run(onFakes, []string{"rollout"}, nil, io.Discard, t.Output()))

	stdout, serveOutput := io.Pipe()
	exitCode := make(chan int, 1)
	go func() {
		defer serveOutput.Close()
		exitCode <- run(onFakes, []string{
			"serve", "--listen", "127.0.0.1:0", "--users", "users.txt", "--host", publicHost,
			"--trust-proxy", "127.0.0.1", "--proxy-header", lab.AuthProxyHeader,
		}, nil, serveOutput, io.Discard)
	}()
	t.Cleanup(func() { assert.Zero(t, <-exitCode) })
	var upstream string
	_, err = fmt.Fscanf(stdout, "Serving at %s\n", &upstream)
	require.NoError(t, err)

	proxy, err := lab.StartAuthProxy(t.Context(), t.TempDir(), upstream, leadUser, viewerUser)
	require.NoError(t, err)
	t.Cleanup(proxy.Stop)
	return proxiedPortal{AuthProxy: proxy, t: t}
}

// signIn opens the fleet's page, and fills in the form that the proxy shows in its place.
func (p proxiedPortal) signIn(tab *browser.Tab, user string) {
	tab.Open(p.URL + fleetPage)
	tab.Type("#username", user)
	tab.Type("#password", lab.AuthProxyPassword+"\r")
	tab.WaitFor("Signed in as " + user)
}

// send makes a request through the proxy, with headers such as "Host: example.com". An empty user sends no credentials.
func (p proxiedPortal) send(user, method, path string, headers ...string) *http.Response {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	p.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, p.URL+path, nil)
	require.NoError(p.t, err)
	if user != "" {
		request.SetBasicAuth(user, lab.AuthProxyPassword)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := p.Client.Do(request)
	require.NoError(p.t, err)
	return response
}

// call is send for a whole response. It returns the status code, a space and the body.
func (p proxiedPortal) call(user, method, path string, headers ...string) string {
	response := p.send(user, method, path, headers...)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(p.t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

// submitForm posts a form for run 1 from the tab's page, whatever that page shows.
func submitForm(tab *browser.Tab, action string) {
	browser.Run(tab, chromedp.Evaluate[bool](fmt.Sprintf(`{
		const form = Object.assign(document.createElement("form"), {method: "post", action: %q});
		form.append(Object.assign(document.createElement("input"), {name: "run", value: "1"}));
		document.body.replaceChildren(form);
		form.submit();
		true
	}`, action)))
}

// nextEntry waits for the next entry in an event stream.
func nextEntry(t *testing.T, stream *bufio.Reader) (entry rollout.Entry) {
	for {
		line, err := stream.ReadString('\n')
		require.NoError(t, err)
		if data, isData := strings.CutPrefix(line, "data: "); isData {
			require.NoError(t, json.Unmarshal([]byte(data), &entry))
			return entry
		}
	}
}

func TestSigningInThroughAProxyWithTLS(t *testing.T) {
	if testing.Short() {
		t.Skip("starts oauth2-proxy and Chromium")
	}
	p := startProxiedPortal(t)
	pause := p.URL + fleetPage + "pause"
	events := p.send(viewerUser, http.MethodGet, fleetAPI+"events")
	defer events.Body.Close()
	require.Equal(t, http.StatusOK, events.StatusCode)

	// The proxy passes the browser's host name on.
	assert.Regexp(t, "^200 ", p.call(leadUser, http.MethodGet, fleetAPI+"status", "Host: "+publicHost))
	assert.Regexp(t, "^421 ", p.call(leadUser, http.MethodGet, fleetAPI+"status", "Host: other.example.com"))

	// A name that the client sends neither signs it in nor changes who it is.
	forged := []string{lab.AuthProxyHeader + ": " + leadUser, "X-Forwarded-Email: " + leadUser}
	assert.Regexp(t, "^401 ", p.call("", http.MethodPost, fleetAPI+"pause", forged...))
	assert.Regexp(t, "(?s)^403 .*Sign In", p.call("", http.MethodGet, fleetPage, forged...))
	refusal := p.call(viewerUser, http.MethodPost, fleetAPI+"pause", forged...)
	assert.Regexp(t, "^403 .*"+viewerUser, refusal)
	assert.NotContains(t, refusal, leadUser)

	// A viewer cannot operate.
	tab := browser.Start(t)
	tab.AcceptAnyCertificate()
	p.signIn(tab, viewerUser)
	submitForm(tab, pause)
	tab.WaitFor("lacks the role operator")

	// An expired session leads back to the proxy's form.
	tab.Open(p.URL + fleetPage)
	tab.ExpireCookies()
	tab.WaitFor("Your sign-in has expired")
	p.signIn(tab, leadUser)

	// Another port is another origin of the same site, so the browser sends the session's cookie.
	otherOrigin := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><p>Other") }))
	defer otherOrigin.Close()
	tab.Open(otherOrigin.URL)
	submitForm(tab, p.URL+fleetPage+"abort")
	tab.WaitFor("cross-origin")

	// The portal's own page may post. That is the first entry in the stream, which delivers it while it stays open.
	tab.Open(p.URL + fleetPage)
	tab.Click("#ask-pause-1")
	tab.Click("#do-pause-1")
	tab.WaitFor("Paused by " + leadUser)
	entry := nextEntry(t, bufio.NewReader(events.Body))
	assert.Equal(t, "run-paused", entry.What)
	assert.Equal(t, leadUser, entry.By)
}
