package agent

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

func TestAPauseSurvivesARestartAndLeavesAnEmergencyChangeAlone(t *testing.T) {
	s := newScene(t)
	flags := []string{"--interval", "1s", "--drift-interval", "1s", "--lease", "3s"}
	first := s.release("web:1")
	r := s.start(flags...)
	r.reaches(first, state.Healthy)
	assert.Contains(t, r.ask(2, "pause"), "give the reason for the pause")
	r.ask(0, "pause", "--reason", strings.Repeat("é", 500))
	r.ask(0, "pause", "--reason", "rolled back by hand")
	require.NoError(t, s.ARM.SetImage(appID("dev", "web"), "web:emergency"))
	r.reaches(first, state.Drifted)
	assert.Contains(t, r.ask(3, "diff"), `image: "web:emergency"`)
	r.kill()

	second := s.release("web:2")
	r = s.start(flags...)
	r.reaches(second, state.Scheduled)
	assert.Contains(t, r.ask(3, "sync"), "by admin: rolled back by hand")
	assert.Equal(t, "web:emergency", s.web())
	assert.Len(t, s.deployments(), 1)

	r.ask(0, "resume")
	r.reaches(second, state.Healthy)
	assert.Equal(t, "web:2", s.web())
}

func TestOnlyOneOfTheRequestsThatSawTheSamePauseChangesIt(t *testing.T) {
	s := newScene(t)
	s.release("web:1")
	replicas := []*replica{s.start(), s.start()}
	r := replicas[0]
	post := func(r *replica, path, body string) int {
		code, _ := r.request(http.MethodPost, path, body, "Authorization", "Bearer "+token, "Content-Type", "application/x-www-form-urlencoded")
		return code
	}
	codes := make([]int, 4)
	var senders sync.WaitGroup
	for i := range codes {
		senders.Go(func() { codes[i] = post(replicas[i%2], "/api/pause", `{"reason": "first", "seenPause": "none"}`) })
	}
	senders.Wait()
	assert.ElementsMatch(t, []int{200, 409, 409, 409}, codes)

	seen := func() string { return `"seenPause": "` + r.status().Pause.Since.Format(time.RFC3339Nano) + `"` }
	first := seen()
	assert.Equal(t, http.StatusOK, post(r, "/api/pause", `{"reason": "second", `+first+`}`))
	require.Equal(t, http.StatusConflict, post(r, "/api/resume", "{"+first+"}"))
	require.Equal(t, http.StatusConflict, post(r, "/resume", ""), "a form that names no pause")
	second := seen()
	for range 2 {
		assert.Equal(t, http.StatusOK, post(r, "/api/resume", "{"+second+"}"))
	}
	assert.Nil(t, r.status().Pause)
}

func TestAPauseExpires(t *testing.T) {
	s := newScene(t)
	s.release("web:1")
	r := s.start()
	r.ask(0, "sync")
	until := r.ask(0, "pause", "--reason", "a moment", "--for", "3s", "-o", "json")
	var paused agent.Status
	require.NoError(t, json.Unmarshal([]byte(until), &paused))
	require.NoError(t, s.ARM.SetImage(appID("dev", "web"), "web:emergency"))

	s.until("the change is undone", func() bool { return s.web() == "web:1" })
	assert.True(t, r.status().Current.Since.After(paused.Pause.Until))
	assert.Contains(t, r.log(), "the pause has expired")
}

func TestAPauseStopsACommitBetweenItsTemplates(t *testing.T) {
	s := newScene(t)
	release := s.ARM.Hold()
	commit := s.push("a.json", app("a", "a:1"), "web.json", app("web", "web:1"))
	r := s.start()
	s.until("the first is sent", func() bool { return len(s.deployments()) == 1 })
	r.ask(0, "pause", "--reason", "wait")
	release()
	r.ask(3, "sync")
	assert.Equal(t, "a:1", s.ARM.Image(appID("dev", "a")))
	assert.Empty(t, s.web())

	r.ask(0, "resume")
	r.reaches(commit, state.Healthy)
	assert.Len(t, s.deployments(), 2)
}

func TestAPauseStopsADeploymentThatARMHasNotAcceptedYet(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			s := newScene(t)
			r := s.start()
			s.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: "/deployments/", Times: 3, Status: status, Code: "Later"})
			sends := s.count(`PUT management`)[0]
			commit := s.release("web:1")
			r.ask(0, "sync", "--no-wait")
			s.until("ARM has rejected it", func() bool { return sends.Load() > 0 })
			r.ask(0, "pause", "--reason", "wait")
			r.ask(3, "sync")
			assert.Empty(t, s.deployments())

			r.ask(0, "resume")
			r.reaches(commit, state.Healthy)
			assert.Len(t, s.deployments(), 1)
		})
	}
}

func TestAnApprovalAppliesOnlyToItsCommit(t *testing.T) {
	s := newScene(t)
	first := s.release("web:1")
	r := s.start("--approval")
	assert.Contains(t, r.ask(3, "sync"), "dev: waiting")
	assert.Empty(t, s.deployments())
	r.ask(0, "approve", first[:7])
	assert.Equal(t, "web:1", s.web())

	// Approved, but superseded before the agent could deploy it.
	second := s.release("web:2")
	r.ask(3, "sync")
	third := s.release("web:3")
	assert.Contains(t, r.ask(3, "approve", second), third[:12]+" waiting")
	assert.Contains(t, r.ask(2, "approve", second), "the commit waiting for approval is "+third[:12])
	assert.Equal(t, "web:1", s.web())

	// While one waits, the one that was approved is still kept free of drift.
	require.NoError(t, s.ARM.SetImage(appID("dev", "web"), "web:by-hand"))
	r.ask(3, "sync")
	assert.Equal(t, "web:1", s.web())

	r.ask(0, "approve", third)
	code, _ := r.request(http.MethodPost, "/api/approve", `{"commit": "`+third+`"}`, "Authorization", "Bearer token-of-the-approver")
	assert.Equal(t, http.StatusOK, code, "a repeated approval succeeds")
	assert.Equal(t, 3, strings.Count(r.log(), "approved by"), "and is not recorded")
	assert.Equal(t, "admin", r.status().Current.ApprovedBy)
	s.git("push", "--force", "origin", first+":refs/heads/main")
	assert.Contains(t, r.ask(3, "sync"), first[:12]+" waiting", "an old approval is used up")
	assert.Equal(t, "web:3", s.web())
}

func TestPromotion(t *testing.T) {
	s := newScene(t)
	prodImage := func() string { return s.ARM.Image(appID("prod", "web")) }
	later := func(name, soak string) *replica {
		return s.start("--resource-group", group(name), "--state", s.place(name), "--promote-from", s.place("dev"), "--soak", soak, "--interval", "1s")
	}
	first := s.release("web:1")
	prod, slow := later("prod", "2s"), later("slow", "1h")
	assert.Contains(t, prod.reaches(first, state.Soaking).Message, "no environment has written")
	dev := s.start("--promote-to", s.place("dev"), "--interval", "1s")
	inDev, inProd := dev.reaches(first, state.Healthy), prod.reaches(first, state.Healthy)
	assert.GreaterOrEqual(t, inProd.Since.Sub(inDev.Since).Seconds(), 2.0)
	assert.Regexp(t, `healthy in dev for \ds of 1h`, slow.reaches(first, state.Soaking).Message)
	slow.stop()

	broken := s.release("web:broken")
	dev.reaches(broken, state.Unhealthy)
	prod.polls(3)
	assert.Contains(t, prod.reaches(broken, state.Soaking).Message, "is not healthy in dev yet")
	assert.Equal(t, "web:1", prodImage())

	// The tip has moved on by the time that prod looks, and dev is gone.
	prod.stop()
	good := s.release("web:2")
	dev.reaches(good, state.Healthy)
	dev.polls(4)
	dev.stop()
	s.release("web:unproven")
	prod = later("prod", "2s")
	prod.reaches(good, state.Healthy)
	prod.ask(3, "sync")
	assert.Equal(t, "web:2", prodImage())
	assert.Empty(t, s.ARM.IDs(group("slow")+"/providers/Microsoft.App"))
}

func TestAFailureInAnEarlierEnvironmentRollsNothingBack(t *testing.T) {
	s := newScene(t)
	dev := s.start("--promote-to", s.place("dev"))
	prod := s.start("--resource-group", group("prod"), "--state", s.place("prod"), "--promote-from", s.place("dev"), "--soak", "0s")
	for _, image := range []string{"web:1", "web:2"} {
		s.release(image)
		dev.ask(0, "sync")
		prod.ask(0, "sync")
	}
	s.ARM.SetRevision("web:2", brokenRevision)
	dev.ask(1, "sync")
	s.ARM.SetRevision("web:2", healthyRevision)
	s.release("web:3")
	prod.ask(3, "sync")
	assert.Equal(t, "web:2", s.ARM.Image(appID("prod", "web")))
}

func TestEveryRouteForEveryRole(t *testing.T) {
	s := newScene(t)
	s.release("web:1")
	r := s.start()
	r.ask(0, "sync")
	const all = "viewer operator approver"
	for route, allowed := range map[string]string{
		"GET /": all, "GET /api/status": all, "GET /metrics": all,
		"POST /api/sync": "operator", "POST /api/pause": "operator", "POST /api/resume": "operator", "POST /api/approve": "approver",
		"POST /sync": "operator", "POST /pause": "operator", "POST /resume": "operator", "POST /approve": "approver",
	} {
		method, path, _ := strings.Cut(route, " ")
		code, _ := r.request(method, path, "")
		assert.Equal(t, http.StatusUnauthorized, code, route)
		for role := range strings.FieldsSeq(all) {
			code, _ := r.request(method, path, "", "Authorization", "Bearer token-of-the-"+role)
			assert.Equal(t, strings.Contains(allowed, role), code != http.StatusForbidden, "%s as %s: %d", route, role, code)
			assert.NotContains(t, []int{401, 404, 405, 500, 503}, code, "%s as %s", route, role)
		}
	}

	for want, c := range map[string]struct {
		path, body string
		headers    []string
		code       int
	}{
		"cross-origin":                  {"/pause", "reason=x", []string{"Sec-Fetch-Site", "cross-site"}, 403},
		"does not accept the host name": {"/api/sync", "", []string{"Host", "example.org"}, 421},
		`unknown field "reasons"`:       {"/api/pause", `{"reasons": "x"}`, nil, 400},
		"for: give a duration":          {"/api/pause", `{"reason": "x", "for": "soon"}`, nil, 400},
		"seenPause: give pause.since":   {"/api/resume", `{"seenPause": "yesterday"}`, nil, 400},
		"request body too large":        {"/api/pause", `{"reason": "` + strings.Repeat("x", 20_000) + `"}`, nil, 400},
		"no commit is waiting":          {"/api/approve", `{"commit": "1234567"}`, nil, 409},
		"secret is missing or wro":      {"/webhook", "", nil, 401},
	} {
		code, body := r.request(http.MethodPost, c.path, c.body, append(c.headers, "Authorization", "Bearer "+token)...)
		assert.Equal(t, c.code, code, want)
		assert.Contains(t, body, want)
	}
	assert.Nil(t, r.status().Pause)

	code, _ := r.request(http.MethodGet, "/healthz", "")
	assert.Equal(t, http.StatusOK, code)
	_, metrics := r.request(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+token)
	assert.Contains(t, metrics, `fluxfleet_agent_state{state="healthy"} 1`)
	assert.Contains(t, metrics, `fluxfleet_agent_deployments_total{result="succeeded"} 1`)
	for line := range strings.Lines(r.log()) {
		var entry struct{ Level, Msg, Environment string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		assert.Equal(t, "dev", entry.Environment)
	}
}
