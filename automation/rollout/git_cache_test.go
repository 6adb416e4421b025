package rollout_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

func TestTestsLeaveTheUsersCacheAlone(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, home)
	}
	fleettest.New(t, []int{1}, "").Rollout(request{}, nil)
	created, err := os.ReadDir(home)
	require.NoError(t, err)
	assert.Empty(t, created)
}

func TestARevertIsRefusedWhicheverDownloadFails(t *testing.T) {
	w := fleettest.New(t, []int{1}, "")
	repository, err := url.Parse(w.RepositoryURL())
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: repository.Scheme, Host: repository.Host})
	var downloadsLeft atomic.Int64
	host := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && downloadsLeft.Add(-1) < 0 {
			http.Error(response, "overloaded", http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(response, r)
	}))
	t.Cleanup(host.Close)
	w.Edit(w.RepositoryURL()+`"`, host.URL+repository.Path+`", branch: release`)

	older := w.Push()
	w.Push()
	w.Git("switch", "--create", "release", older)
	w.Push()
	w.Push()
	downloadsLeft.Store(1000)
	w.Rollout(request{}, nil)

	for downloads := int64(0); ; downloads++ {
		t.Setenv(scratch.CacheVariable, t.TempDir())
		downloadsLeft.Store(downloads)
		_, err := w.Open().Plan(t.Context(), request{Revisions: map[string]string{"app": older}})
		require.Error(t, err, "after %d downloads", downloads)
		if downloadsLeft.Load() >= 0 {
			require.ErrorContains(t, err, "is older than the running commit")
			return
		}
		require.Regexp(t, "cannot read the history|is older than the running commit", err.Error(), "after %d downloads", downloads)
	}
}
