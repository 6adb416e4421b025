package httpauth_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const usersFile = "\ufeff# who may do what\r\n" +
	"reader viewer token-of-the-reader\r\n" +
	"pipeline\toperator\ttoken-of-the-pipeline\r\n" +
	"Release@example.com Approver, operator\r\n"

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// serve answers at /ROLE with the caller's name.
func serve(t *testing.T, options httpauth.Options) string {
	options.Listen = "127.0.0.1:0"
	server, err := httpauth.Listen(options)
	require.NoError(t, err)
	mux := http.NewServeMux()
	for _, role := range []httpauth.Role{httpauth.Viewer, httpauth.Operator, httpauth.Approver} {
		mux.Handle("/"+string(role), httpauth.Identify(server.Identify).Require(role, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, httpauth.Caller(r.Context()).Name)
		})))
	}
	done := make(chan error)
	go func() { done <- server.Serve(t.Context(), mux) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return server.URL()
}

func post(t *testing.T, url string, headers ...string) string {
	request, err := http.NewRequest(http.MethodPost, url, nil)
	require.NoError(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func TestAuthenticationAndAuthorisation(t *testing.T) {
	const operator, named = "Authorization: Bearer token-of-the-pipeline", "X-Forwarded-Email: release@EXAMPLE.com"
	open := serve(t, httpauth.Options{})
	tokens := serve(t, httpauth.Options{Users: write(t, usersFile), TrustProxy: []string{"10.0.0.0/8"}, Hosts: []string{"https://Fleet.example.com/"}})
	proxied := serve(t, httpauth.Options{Users: write(t, usersFile), TrustProxy: []string{"127.0.0.1"}})
	wildcard := serve(t, httpauth.Options{Users: write(t, "* viewer"), TrustProxy: []string{"127.0.0.0/8"}, ProxyHeader: "X-User"})
	for name, c := range map[string]struct {
		url     string
		headers []string
		want    string
	}{
		"loopback needs no sign-in":       {open + "/approver", nil, "200 local"},
		"no credentials":                  {tokens + "/viewer", nil, "401 sign in"},
		"a wrong token":                   {tokens + "/viewer", []string{operator + "s"}, "401"},
		"an operator":                     {tokens + "/operator", []string{operator}, "200 pipeline"},
		"an operator views":               {tokens + "/viewer", []string{operator}, "200 pipeline"},
		"an operator does not approve":    {tokens + "/approver", []string{operator}, "403 pipeline lacks the role approver"},
		"a token as the password":         {strings.Replace(tokens, "//", "//x:token-of-the-reader@", 1) + "/viewer", nil, "200 reader"},
		"a name from elsewhere":           {tokens + "/viewer", []string{named}, "401"},
		"a name from the proxy":           {proxied + "/approver", []string{named}, "200 release@example.com"},
		"two names":                       {proxied + "/viewer", []string{named, "X-Forwarded-Email: reader"}, "401"},
		"a name without roles":            {proxied + "/viewer", []string{"X-Forwarded-Email: guest"}, "403"},
		"a token past the proxy":          {proxied + "/operator", []string{operator}, "200 pipeline"},
		"anyone whom the proxy knows":     {wildcard + "/viewer", []string{"X-User: guest"}, "200 guest"},
		"another site's page":             {open + "/operator", []string{"Sec-Fetch-Site: cross-site"}, "403"},
		"another site, in an old browser": {open + "/operator", []string{"Origin: https://example.org"}, "403"},
		"a foreign host":                  {open + "/viewer", []string{"Host: example.org"}, "421"},
		"localhost":                       {open + "/viewer", []string{"Host: localhost:8080"}, "200"},
		"a host given with --host":        {tokens + "/viewer", []string{operator, "Host: fleet.example.com:443"}, "200"},
	} {
		t.Run(name, func(t *testing.T) { assert.Regexp(t, "^"+c.want, post(t, c.url, c.headers...)) })
	}
}

func TestInvalidOptionsAreRejectedBeforeListening(t *testing.T) {
	for want, options := range map[string]httpauth.Options{
		"without authentication":            {Listen: ":0"},
		"give HOST:PORT":                    {Listen: "8080"},
		"does not give them roles":          {TrustProxy: []string{"10.0.0.1"}},
		"not a proxy's address":             {Users: write(t, usersFile), TrustProxy: []string{"0.0.0.0/0"}},
		"lists no users":                    {Users: write(t, "# empty\n")},
		"users:2: the second word is not":   {Users: write(t, "\nreader a-secret-of-some-length")},
		"users:1: the token has fewer":      {Users: write(t, "reader viewer a-secret")},
		"users:2: an earlier line has the ": {Users: write(t, "a viewer a-secret-of-some-length\nb viewer a-secret-of-some-length")},
	} {
		_, err := httpauth.Listen(options)
		require.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "a-secret")
	}
}

func acceptsConnections(server *httpauth.Server) bool {
	connection, err := net.Dial("tcp", strings.TrimPrefix(server.URL(), "http://"))
	if err != nil {
		return false
	}
	connection.Close()
	return true
}

func TestShutdownLetsARequestFinish(t *testing.T) {
	server, err := httpauth.Listen(httpauth.Options{Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- server.Serve(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stop()
			assert.Eventually(t, func() bool { return !acceptsConnections(server) }, 5*time.Second, time.Millisecond)
			fmt.Fprint(w, "finished: ", r.Context().Err())
		}))
	}()
	assert.Equal(t, "200 finished: <nil>", post(t, server.URL()))
	assert.NoError(t, <-done)
}
