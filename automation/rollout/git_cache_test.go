package rollout_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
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

// enoughDownloads is more than any of these tests makes.
const enoughDownloads = 1000

// limitDownloads puts a proxy before the world's repository. It always lists the references, and fails each download once the
// returned count is used up. A negative count thus says that one has failed.
func limitDownloads(t *testing.T, w *fleettest.World) (downloadsLeft *atomic.Int64, proxyURL string) {
	repository, err := url.Parse(w.RepositoryURL())
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: repository.Scheme, Host: repository.Host})
	downloadsLeft = new(atomic.Int64)
	downloadsLeft.Store(enoughDownloads)
	host := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && downloadsLeft.Add(-1) < 0 {
			http.Error(response, "overloaded", http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(response, r)
	}))
	t.Cleanup(host.Close)
	proxyURL = host.URL + repository.Path
	w.Edit(w.RepositoryURL(), proxyURL)
	return downloadsLeft, proxyURL
}

func TestARevertIsRefusedWhicheverDownloadFails(t *testing.T) {
	w := fleettest.New(t, []int{1}, "")
	downloadsLeft, proxyURL := limitDownloads(t, w)
	w.Edit(proxyURL+`"`, proxyURL+`", branch: release`)

	older := w.Push()
	w.Push()
	w.Git("switch", "--create", "release", older)
	w.Push()
	w.Push()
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

func TestAFailedDownloadSupersedesNoRun(t *testing.T) {
	w := fleettest.New(t, []int{1}, "approval: true")
	downloadsLeft, _ := limitDownloads(t, w)
	w.Rollout(request{}, rollout.ErrWaiting)
	w.Push()
	w.Push()
	planWithOneDownload := func(r request) (*rollout.Plan, error) { // which brings the latest commit, and none of its history
		t.Setenv(scratch.CacheVariable, t.TempDir())
		downloadsLeft.Store(1)
		return w.Open().Plan(t.Context(), r)
	}
	const supersedes = "supersedes run 1 as it starts"

	_, err := planWithOneDownload(request{})
	require.ErrorContains(t, err, "cannot read the history to compare")
	assert.ErrorContains(t, err, "roll out with --skip-checks", "`plan` has no such flag")
	assert.NotErrorIs(t, err, fleet.ErrInvalid)

	plan, err := planWithOneDownload(request{SkipChecks: true})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(plan.Notes, "\n"), supersedes)
	assert.Contains(t, strings.Join(plan.Waves[0].Clusters[0].Notes, "\n"), "contains that of run 1")

	downloadsLeft.Store(enoughDownloads)
	plan, err = w.Open().Plan(t.Context(), request{})
	require.NoError(t, err)
	assert.NotContains(t, strings.Join(plan.Notes, "\n"), supersedes)
}

func TestAFailedComparisonWithAHotfixNamesAWayOutThatWorks(t *testing.T) {
	w := fleettest.New(t, []int{1}, "approval: true")
	downloadsLeft, _ := limitDownloads(t, w)
	rollOutWithOneDownload := func(r request) error {
		t.Setenv(scratch.CacheVariable, t.TempDir())
		downloadsLeft.Store(1)
		defer downloadsLeft.Store(enoughDownloads)
		_, err := w.Open().Rollout(t.Context(), r)
		return err
	}
	hotfix := request{Hotfix: true, Reason: "outage"}

	w.Rollout(hotfix, rollout.ErrWaiting)
	w.Push()
	w.Push()
	assert.ErrorContains(t, rollOutWithOneDownload(request{}), "try again, or abort that run")
	require.NoError(t, w.Open().Abort(t.Context()))
	require.ErrorIs(t, rollOutWithOneDownload(request{}), rollout.ErrWaiting)

	w.Ship(hotfix)
	w.Push()
	w.Push()
	assert.ErrorContains(t, rollOutWithOneDownload(request{}), "try again, or add --allow-revert")
	assert.ErrorIs(t, rollOutWithOneDownload(request{SkipChecks: true}), fleet.ErrInvalid)
	// The pre-checks need downloads of their own.
	assert.ErrorIs(t, rollOutWithOneDownload(request{AllowRevert: true, SkipChecks: true}), rollout.ErrWaiting)
}

func TestAnOpenRunDoesNotHoldUpASourceThatOnlyWorkersMayRead(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	repository, err := url.Parse(w.RepositoryURL())
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: repository.Scheme, Host: repository.Host})
	var deniesAccess atomic.Bool
	host := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if deniesAccess.Load() {
			http.Error(response, "sign in", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(response, r)
	}))
	t.Cleanup(host.Close)
	w.Edit(w.RepositoryURL(), host.URL+repository.Path)
	w.Edit("a1: {", "a1: {taskQueue: factory, ")
	w.Ship(request{})
	w.Push()
	w.Rollout(request{}, rollout.ErrWaiting)

	deniesAccess.Store(true)
	w.Edit("colour: red", "colour: blue")
	plan, err := w.Open().Plan(t.Context(), request{KeepRevisions: true})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(plan.Notes, "\n"), "supersedes run 2 as it starts")
	assert.Contains(t, strings.Join(plan.Waves[0].Clusters[0].Notes, "\n"), "contains that of run 2")
}

// rewriteMain replaces the last commits of main with a new one.
func rewriteMain(w *fleettest.World, commits int) {
	w.Git("reset", "--hard", fmt.Sprint("HEAD~", commits))
	w.Git("commit", "--allow-empty", "--message", "Start again")
	w.Git("push", "--force", "origin", "main")
}

// In these three tests, the cache has the commit's files. Only the search for its branch needs a download.

func TestAFailedDownloadPromotesNoCommitThroughABranchThatLostIt(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1})
	downloadsLeft, _ := limitDownloads(t, w)
	w.Push()
	w.Rollout(request{Select: "wave=a"}, nil)
	w.Git("push", "origin", "main:refs/heads/old")
	rewriteMain(w, 1)
	w.Written()

	downloadsLeft.Store(0)
	_, err := w.Open().Rollout(t.Context(), request{From: "a"})
	require.ErrorContains(t, err, "cannot read the history to find a branch")
	assert.ErrorContains(t, err, "roll out with --skip-checks")
	assert.Empty(t, w.Written())

	downloadsLeft.Store(enoughDownloads)
	w.Rollout(request{From: "a"}, nil)
	status, err := w.Open().Status(t.Context())
	require.NoError(t, err)
	assert.Empty(t, status.Clusters[1].Notes, "Flux can fetch it")
}

func TestAFailedDownloadRollsBackToNoBranchThatLostTheCommit(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	downloadsLeft, _ := limitDownloads(t, w)
	for range 2 {
		w.Push()
		w.Rollout(request{}, nil)
	}
	w.Git("push", "origin", "main:refs/heads/old")
	rewriteMain(w, 2)
	w.Written()

	downloadsLeft.Store(0)
	_, err := w.Open().Rollback(t.Context())
	require.ErrorContains(t, err, "cannot read the history to find a branch")
	assert.Empty(t, w.Written())

	downloadsLeft.Store(enoughDownloads)
	rollBack(t, w, nil)
	assert.Empty(t, notesOfFirstCluster(t, w), "Flux can fetch it")
}

func TestARollbackCanSkipTheSearchForABranch(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	downloadsLeft, proxyURL := limitDownloads(t, w)
	w.Edit(strconv.Quote(proxyURL), "{env: REPOSITORY}")
	w.Edit("  values:", "  secrets: {repository: {env: REPOSITORY}}\n  values:")
	w.Options.Env["REPOSITORY"] = proxyURL
	for range 2 {
		w.Push()
		w.Rollout(request{}, nil)
	}
	w.Git("push", "origin", "main:refs/heads/old")
	w.Push()

	downloadsLeft.Store(0)
	_, err := w.Open().PlanRollback(t.Context(), rollout.RollbackRequest{})
	require.ErrorContains(t, err, "roll back with --skip-checks", "the flag does not change a plan")
	assert.NotContains(t, err.Error(), proxyURL)

	status, err := w.Open().RollbackWith(t.Context(), rollout.RollbackRequest{SkipChecks: true})
	require.NoError(t, err)
	notes := strings.Join(status.Run.Notes, "\n")
	assert.Contains(t, notes, "unchecked: sync app: cannot read the history to find a branch")
	assert.NotContains(t, notes, proxyURL)
}

func TestACommitThatOnlyATagsHistoryHasIsNotRolledOut(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	commit := w.Push()
	w.Push()
	w.Git("push", "origin", "main:refs/tags/v1")
	rewriteMain(w, 2)
	_, err := w.Open().Rollout(t.Context(), request{Revisions: map[string]string{"app": commit}})
	assert.ErrorContains(t, err, "is on no branch or tag, so Flux could not fetch it")
	assert.Empty(t, w.Written())
}

func TestAFailedDownloadRevealsNoSecretURL(t *testing.T) {
	w := fleettest.New(t, []int{1})
	downloadsLeft, proxyURL := limitDownloads(t, w)
	w.Edit(strconv.Quote(proxyURL), "{env: REPOSITORY}")
	w.Edit("  values:", "  secrets: {repository: {env: REPOSITORY}}\n  values:")
	w.Options.Env["REPOSITORY"] = proxyURL
	w.Rollout(request{}, nil)
	w.Push()
	downloadsLeft.Store(0)
	_, err := w.Open().Plan(t.Context(), request{})
	require.ErrorContains(t, err, "cannot read the history")
	assert.NotContains(t, err.Error(), proxyURL)
}
