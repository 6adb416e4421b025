package portal

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/leak"
)

func TestEveryRouteForEveryRole(t *testing.T) {
	t.Parallel()
	const everyone, signedIn, anyRole = "nobody stranger viewer operator approver", "stranger viewer operator approver", "viewer operator approver"
	allowed := map[string]string{
		"GET /healthz": everyone, "GET /readyz": everyone, "GET /openapi.json": everyone,
		"GET /style.css": everyone, "GET /portal.css": everyone, "GET /live.js": everyone,
		"GET /metrics": signedIn, "GET /api/fleets": signedIn, "GET /{$}": signedIn,
		"GET " + apiPath + "status": anyRole, "GET " + apiPath + "history": anyRole, "GET " + apiPath + "events": anyRole, "POST " + apiPath + "plan": anyRole,
		"POST " + apiPath + "plan-rollback": anyRole, "GET " + apiPath + "overview": anyRole, "GET " + apiPath + "cluster": anyRole,
	}
	for page := range strings.FieldsSeq("{$} run cluster plan rollback history") {
		allowed["GET "+pagePath+page] = anyRole
	}
	for _, base := range []string{apiPath, pagePath} {
		allowed["POST "+base+"approve"] = "approver"
		for command := range strings.FieldsSeq("rollout rollback pause resume abort skip ignore-windows suspend unsuspend unlock freeze unfreeze") {
			allowed["POST "+base+command] = "operator"
		}
	}
	s := newSite(t, fleettest.New(t, []int{1}), 0)
	require.Len(t, routeTable(), len(allowed))
	for _, r := range routeTable() {
		for user := range strings.FieldsSeq(everyone) {
			// With an invalid body a command has no effect, and its status shows only whether it was authorized.
			response := s.send(strings.TrimPrefix(user, "nobody"), r.method, r.path, map[string]string{"POST": "x=y"}[r.method], "Content-Type", "application/x-www-form-urlencoded")
			require.NoError(t, response.Body.Close())
			want := map[string]int{"GET": http.StatusOK, "POST": http.StatusBadRequest}[r.method]
			if strings.HasSuffix(r.path, "/run") || strings.HasSuffix(r.path, "/cluster") { // the request names none
				want = http.StatusNotFound
			}
			if !slices.Contains(strings.Fields(allowed[r.method+" "+r.path]), user) {
				want = http.StatusForbidden
				if user == "nobody" {
					want = http.StatusUnauthorized
				}
			}
			assert.Equal(t, want, response.StatusCode, "%s %s as %s", r.method, r.path, user)
		}
		if r.method == "POST" {
			s.ask(http.StatusForbidden, "operator+approver", r.method, r.path, "", "Sec-Fetch-Site", "cross-site")
		}
	}
	assert.Nil(t, get[rollout.Status](s, apiPath+"status").Run)
}

func TestARunThroughTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, fleettest.New(t, []int{1, 2}, "", "approval: true, forbidSelfApproval: true, concurrency: 1"), 0)
	assert.Contains(t, s.post(200, "viewer", "plan", `{"select": "wave=a"}`), "+ ConfigMap default/app")
	assert.JSONEq(t, `{"run": "1", "new": true}`, s.post(200, "operator+approver", "rollout", "", keyHeader, "k"))
	s.await("1", rollout.AwaitingApproval)
	s.post(409, "operator", "rollout", "", keyHeader, "another")
	s.post(403, "operator+approver", "approve", `{"run": "1", "wave": "b"}`)
	s.post(200, "operator", "pause", "")
	s.post(200, "approver", "approve", `{"run": "1", "wave": "b"}`)
	s.await("1", rollout.Paused)
	s.post(200, "operator", "resume", `{"run": "1"}`)
	s.await("1", rollout.Succeeded)
	assert.JSONEq(t, `{"run": "1", "new": false}`, s.post(200, "operator", "rollout", "", keyHeader, "k"))

	good := get[rollout.Status](s, apiPath+"status").Clusters[0].Revisions
	s.Break("b1", true)
	s.Push()
	s.post(200, "operator", "rollout", `{"reason": "release"}`)
	s.await("2", rollout.AwaitingApproval)
	s.post(409, "approver", "approve", `{"run": "1", "wave": "b"}`)
	s.post(409, "operator", "abort", `{"run": "1"}`)
	s.post(200, "approver", "approve", `{"run": "2", "wave": "b"}`)
	assert.Equal(t, "a1:healthy b1:unhealthy b2:healthy", fleettest.States(s.await("2", rollout.Failed)))
	assert.Contains(t, s.ask(200, "viewer", "GET", "/metrics", ""), fmt.Sprintf(`fluxfleet_clusters{fleet=%q,state="unhealthy",wave="b"} 1`, s.Name))
	s.post(200, "operator", "skip", `{"cluster": "b1"}`)
	s.await("2", rollout.Succeeded)

	s.Break("b1", false)
	s.post(200, "operator", "rollback", `{"run": "2"}`, keyHeader, "back")
	for _, c := range s.await("3", rollout.Succeeded).Clusters {
		assert.Equal(t, good, c.Revisions)
	}
	assert.JSONEq(t, `{"run": "3", "new": false}`, s.post(200, "operator", "rollback", `{"run": "2"}`, keyHeader, "back"))
	s.post(409, "operator", "rollback", "")
	s.Break("a1", true)
	assert.Equal(t, rollout.Unhealthy, get[rollout.Status](s, apiPath+"status?live=true").Clusters[0].State)

	var paged []rollout.Entry
	for next := 1 << 30; next != 0; {
		page := get[historyPage](s, fmt.Sprint(apiPath, "history?limit=4&before=", next))
		paged = append(paged, page.Entries...)
		next = page.Next
	}
	assert.Equal(t, get[historyPage](s, apiPath+"history").Entries, paged)
	assert.Equal(t, "operator+approver", paged[len(paged)-1].By)
}

func TestABadRequestNamesItsField(t *testing.T) {
	t.Parallel()
	s := newSite(t, fleettest.New(t, []int{1}), 0)
	for _, c := range []struct {
		status                    int
		method, path, body, field string
	}{
		{400, "POST", "rollout", `{"select": 3}`, "select"},
		{400, "POST", "rollout", `{"revisions": {"app": 1}}`, "revisions"},
		{400, "POST", "rollout", `{"file": "/etc/passwd"}`, "file"},
		{400, "POST", "rollout", `{"revisions": {"app": {"env": "HOME"}}}`, "revisions"},
		{400, "POST", "rollout", `{"select": `, "body"},
		{400, "POST", "rollout", `{} {}`, "body"},
		{400, "POST", "rollout", `[]`, "body"},
		{400, "POST", "rollout", `{"reason": "` + strings.Repeat("x", maxText+1) + `"}`, "reason"},
		{413, "POST", "rollout", `{"reason": "` + strings.Repeat("x", maxBody) + `"}`, "body"},
		{422, "POST", "rollout", `{"select": "a b c"}`, "select"},
		{422, "POST", "rollout", `{"revisions": {"ap": "main"}}`, "revisions"},
		{422, "POST", "plan", `{"from": "z"}`, "from"},
		{422, "POST", "rollout", `{"hotfix": true}`, "reason"},
		{400, "POST", "approve", `{"wave": "a"}`, "run"},
		{400, "POST", "pause", `{"run": "latest"}`, "run"},
		{400, "POST", "skip", ``, "cluster"},
		{400, "GET", "history?limit=501", ``, "limit"},
		{400, "GET", "events?after=x", ``, "after"},
		{400, "GET", "status?live=perhaps", ``, "live"},
	} {
		var answer refusal
		require.NoError(t, json.Unmarshal([]byte(s.ask(c.status, "operator+approver", c.method, apiPath+c.path, c.body)), &answer))
		assert.Equal(t, c.field, answer.Field, "%s %.40s: %s", c.path, c.body, answer.Message)
	}
	s.ask(404, "viewer+everywhere", "GET", "/api/fleets/other/status", "")
	s.ask(403, "viewer", "GET", "/api/fleets/other/status", "")

	s.Push("script: ${TOKEN}")
	assert.Contains(t, s.post(422, "operator", "rollout", ""), "has no value")
	assert.Contains(t, s.post(200, "viewer", "plan", ""), "has no value")
	assert.Empty(t, s.Written())
}

func TestFleetsAreIsolated(t *testing.T) {
	t.Parallel()
	s := newSite(t, fleettest.New(t, []int{1}), 0)
	other := fleettest.New(t, []int{2})
	require.NoError(t, s.Add(other.Context(), Fleet{Load: other.Load, Options: other.Options}))
	assert.Error(t, s.Add(other.Context(), Fleet{Load: other.Load}))
	s.post(200, "operator", "rollout", "")
	s.await("1", rollout.Succeeded)
	assert.Empty(t, other.Written())
	for _, path := range []string{"/api/fleets", "/metrics", "/"} {
		assert.NotContains(t, s.ask(200, "viewer", "GET", path, ""), other.Name)
		assert.Contains(t, s.ask(200, "viewer+everywhere", "GET", path, ""), other.Name)
	}
	require.NoError(t, s.Remove(other.Name))
	assert.NotContains(t, s.ask(200, "viewer+everywhere", "GET", "/api/fleets", ""), other.Name)
}

// readEvents reads a stream up to an entry of a kind.
func readEvents(t *testing.T, stream *http.Response, until string) (entries []rollout.Entry) {
	defer stream.Body.Close()
	for lines := bufio.NewScanner(stream.Body); lines.Scan(); {
		if data, is := strings.CutPrefix(lines.Text(), "data: "); is {
			var e rollout.Entry
			require.NoError(t, json.Unmarshal([]byte(data), &e))
			entries = append(entries, e)
			if e.What == until {
				break
			}
		}
	}
	return entries
}

func TestAStreamResumesAndASlowClientDelaysNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, fleettest.New(t, []int{30}), 0)
	stalled, err := net.Dial("tcp", strings.Split(s.url, "/")[2]) // it never reads
	require.NoError(t, err)
	defer stalled.Close()
	fmt.Fprintf(stalled, "GET /a/b/api/fleets/%s/events HTTP/1.1\r\nHost: localhost\r\n%s: viewer\r\n\r\n", s.Name, userHeader)

	stream := s.send("viewer", "GET", apiPath+"events", "") //nolint:bodyclose // readEvents does
	s.post(200, "operator", "rollout", "")
	first := readEvents(t, stream, "cluster-finished")
	s.await("1", rollout.Succeeded)
	rest := readEvents(t, s.send("viewer", "GET", apiPath+"events", "", "Last-Event-ID", fmt.Sprint(first[len(first)-1].ID)), "run-ended") //nolint:bodyclose // likewise
	assert.Len(t, append(first, rest...), 1+2*30+2)
	assert.Equal(t, append(first, rest...), readEvents(t, s.send("viewer", "GET", apiPath+"events?after=0", ""), "run-ended")) //nolint:bodyclose // likewise
}

func TestARestartedPortalResumesTheRun(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1})
	first := newSite(t, w, 0)
	begun, release := w.Hang()
	first.post(200, "operator", "rollout", "")
	stream := first.send("viewer", "GET", apiPath+"events", "") //nolint:bodyclose // readEvents does
	<-begun
	require.NoError(t, first.Close())
	readEvents(t, stream, "its end")
	first.ask(503, "", "GET", "/readyz", "")
	first.ask(503, "viewer", "GET", apiPath+"status", "")

	release()
	newSite(t, w, 0).await("1", rollout.Succeeded)
	assert.Equal(t, []string{"a1", "a1", "b1"}, w.Written())
}

func TestWatchStartsARunForEachChange(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	begun, release := w.Hang()
	s := newSite(t, w, 50*time.Millisecond)
	shows := func(text string) {
		require.Eventually(t, func() bool {
			return strings.Contains(strings.Join(s.supervisors[s.Name].BackgroundErrors(), " "), text)
		}, time.Minute, 20*time.Millisecond)
		assert.Contains(t, s.ask(200, "viewer", "GET", pagePath, ""), text)
	}
	<-begun
	latest := s.Push()
	s.await("2", rollout.Queued)
	release()
	status := s.await("2", rollout.Succeeded)
	assert.Equal(t, latest, status.Clusters[0].Revisions["app"])
	assert.Equal(t, supervisor.WatchActor, status.Run.By)

	s.Edit("colour: red", "colour: blue")
	s.await("3", rollout.Succeeded)
	s.PushBad()
	s.await("4", rollout.Failed)
	shows("has failed or was stopped")

	s.Edit("waves:", "wavs:")
	shows("did you mean")
	s.post(422, "operator", "rollout", "")
	s.post(200, "operator", "rollback", "")
	s.await("5", rollout.Succeeded)
	s.Edit("wavs:", "waves:")
	latest = s.Push()
	assert.Equal(t, latest, s.await("6", rollout.Succeeded).Clusters[0].Revisions["app"])
}

func TestAProtectedDeletionIsRefusedOnceAndAllowedByName(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Commit("app/claim.yaml", "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: old, namespace: shop}}")
	s := newSite(t, w, 20*time.Millisecond)
	s.await("1", rollout.Succeeded)
	s.Commit("app/claim.yaml", "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: new, namespace: shop}}")
	require.Eventually(t, func() bool { return s.errors.Load() > 0 }, time.Minute, 20*time.Millisecond)
	for range 3 { // each request alternates with the watch, so the watch checks again
		assert.Contains(t, s.post(422, "operator", "rollout", ""), "--allow-delete PersistentVolumeClaim/shop/old")
	}
	assert.EqualValues(t, 1, s.errors.Load())

	s.post(200, "operator", "rollout", `{"allowDelete": ["pvc/old"]}`)
	s.await("2", rollout.Succeeded)
	assert.Contains(t, s.post(422, "operator", "rollback", ""), "PersistentVolumeClaim/shop/new")
	s.post(200, "operator", "rollback", `{"allowDelete": ["pvc/new"]}`)
	s.await("3", rollout.Succeeded)
}

var leakRuns = flag.Int("leak-runs", 40, "how many runs must leak nothing")

func TestManyRunsLeakNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes several seconds")
	}
	t.Setenv("TMPDIR", t.TempDir())
	s := newSite(t, fleettest.New(t, []int{1, 2}), 0)
	var check func()
	for n := 1; n <= *leakRuns+1; n++ {
		stream := s.send("viewer", "GET", apiPath+"events", "")
		if n%2 == 1 {
			s.Edit("red", "blue")
		} else {
			s.Edit("blue", "red")
		}
		s.post(200, "operator", "rollout", "")
		s.await(fmt.Sprint(n), rollout.Succeeded)
		require.NoError(t, stream.Body.Close())
		if n == 1 { // one-time initialization has now happened
			check = leak.Check(t)
		}
	}
	s.client.CloseIdleConnections()
	check()
}

func TestTwoTeamsThroughTheAPIAndThePage(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1}, "", "approval: true")
	w.AddSync("shop")
	first := w.Push()
	w.Ship(rollout.Request{})
	second := w.Push()
	s := newSite(t, w, 50*time.Millisecond)
	w.AwaitState("2", rollout.AwaitingApproval)
	w.AwaitState("3", rollout.AwaitingApproval)

	assert.Contains(t, s.post(409, "operator", "pause", ""), "name one with --run")
	page := s.ask(200, "operator+approver", "GET", pagePath, "")
	assert.Contains(t, page, `id="review-2"`)
	assert.Contains(t, page, `id="review-3"`)
	assert.Contains(t, page, `href="./rollback?syncs=app"`)

	s.post(200, "approver", "approve", `{"run": "3", "wave": "b"}`)
	w.AwaitState("3", rollout.Succeeded)
	s.post(409, "operator", "rollback", `{"run": "2"}`)
	s.ask(200, "operator", "POST", pagePath+"rollback", "run=2&syncs=app", "Content-Type", "application/x-www-form-urlencoded")
	w.AwaitState("4", rollout.Succeeded)
	assert.Equal(t, map[string]string{"app": first, "shop": second}, w.Clusters.State("a1").Sources)
}
