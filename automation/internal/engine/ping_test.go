package engine

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab/pulumicloud"
)

func TestPingListsNoStacksAndNoticesARevokedToken(t *testing.T) {
	service, _ := onService(t)
	target, err := url.Parse(service.URL)
	require.NoError(t, err)
	var lists atomic.Int32
	var isRevoked atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/user/stacks" {
			lists.Add(1)
		}
		if isRevoked.Load() {
			r.Header.Set("Authorization", "token revoked")
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer front.Close()
	env := map[string]string{"PULUMI_ACCESS_TOKEN": service.AddUser(pulumicloud.User{Name: "ada"}), "PULUMI_HOME": t.TempDir()}
	e := new(CLI).Project(Config{Project: "p", Backend: front.URL, Env: env})

	require.NoError(t, e.Ping(t.Context()))
	assert.Zero(t, lists.Load())
	isRevoked.Store(true) // the CLI remembers for an hour whose token it is
	assert.ErrorContains(t, e.Ping(t.Context()), "sign in to the backend")
}
