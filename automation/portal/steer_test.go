package portal

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (s *site) version() string { return get[rollout.Status](s, apiPath+"status").Version }

func (s *site) digest(route, body string) string {
	s.t.Helper()
	var plan rollout.Plan
	require.NoError(s.t, json.Unmarshal([]byte(s.post(200, "viewer", route, body)), &plan))
	return plan.Digest
}

func TestARepeatedCommandIsRecordedOnce(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 3}, "", `approval: true, windows: [{allow: "0 0 29 2 *", duration: 1m, timeZone: UTC}]`)
	w.Ship(rollout.Request{IgnoreWindows: true, Reason: "the first install"})
	w.Push()
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	s := newSite(t, w, 0)
	assert.True(t, get[overview.Overview](s, apiPath+"overview").Waves[1].Closed)
	for _, c := range []struct{ command, body, kind string }{
		{"freeze", `{"reason": "audit", "until": "2h"}`, "fleet-frozen"},
		{"pause", `{}`, "run-paused"},
		{"approve", `{"run": "2", "wave": "b"}`, "wave-approved"},
		{"skip", `{"clusters": ["b1"]}`, "cluster-skipped"},
		{"suspend", `{"cluster": "b2"}`, "cluster-suspended"},
		{"unsuspend", `{"cluster": "b2"}`, "cluster-unsuspended"},
		{"resume", `{}`, "run-resumed"},
		{"ignore-windows", `{"reason": "urgent"}`, "windows-ignored"},
	} {
		before := s.entriesOf(c.kind)
		s.post(200, manager, c.command, c.body)
		s.post(200, manager, c.command, c.body)
		assert.Equal(t, before+1, s.entriesOf(c.kind), c.command)
	}
	s.await("2", rollout.Frozen)
	s.post(200, "operator", "unfreeze", "")
	s.await("2", rollout.Succeeded)
	s.post(200, "operator", "unlock", `{"cluster": "b1"}`)

	w.Push()
	s.post(200, "operator", "rollout", "")
	s.post(200, "operator", "abort", `{"run": "3"}`)
	s.post(200, "operator", "abort", `{"run": "3"}`)
	assert.Equal(t, 1, s.entriesOf("run-aborted"))
}

func TestAFormThatWasLeftOpenUndoesNoNewerDecision(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 2}, "", "approval: true")
	w.Ship(rollout.Request{})
	w.Push()
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	s := newSite(t, w, 0)
	for _, c := range []struct{ hold, holdBody, release, releaseBody, field string }{
		{"pause", `{}`, "resume", `{"run": "2"`, `id="resume-2"`},
		{"freeze", `{"reason": "audit"}`, "unfreeze", `{"reason": "done"`, `id="unfreeze-`},
		{"suspend", `{"cluster": "b1"}`, "unsuspend", `{"cluster": "b1"`, `id="unsuspend-`},
	} {
		s.post(200, "operator", c.hold, c.holdBody)
		seen := s.version()
		pages := s.ask(200, "operator", "GET", pagePath, "") + s.ask(200, "operator", "GET", pagePath+"cluster?name=b1", "")
		assert.Regexp(t, `(?s)`+c.field+`.{0,500}name="version" value="`+seen, pages)
		s.post(200, "operator", c.release, c.releaseBody+"}")
		s.post(200, "operator+second", c.hold, c.holdBody)

		stale := fmt.Sprintf(`%s, "version": %q}`, c.releaseBody, seen)
		assert.Contains(t, s.post(409, "operator", c.release, stale), "after you read the status")
	}
	assert.True(t, w.Clusters.State("b1").Suspended)

	// The approver read a plan that left b1 out.
	seen := s.version()
	s.post(200, "operator", "unsuspend", fmt.Sprintf(`{"cluster": "b1", "version": %q}`, seen))
	s.post(409, "approver", "approve", fmt.Sprintf(`{"run": "2", "wave": "b", "version": %q}`, seen))
}

func TestARunStartsOnlyFromThePlanThatWasRead(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1}, "", "approval: false")
	w.AddSync("shop")
	w.Ship(rollout.Request{})
	s := newSite(t, w, 0)
	expecting := func(digest string) string { return fmt.Sprintf(`{"syncs": ["app"], "expect": %q}`, digest) }
	w.Push()
	for name, change := range map[string]func(){
		"a commit":     func() { w.Push() },
		"a setting":    func() { w.Edit("path: app, prune: true", "path: app, prune: false") },
		"an approval":  func() { w.Edit("approval: false", "approval: true") },
		"a suspension": func() { s.post(200, "operator", "suspend", `{"cluster": "b1"}`) },
	} {
		read := s.digest("plan", `{"syncs": ["app"]}`)
		change()
		assert.Contains(t, s.post(409, "operator", "rollout", expecting(read)), "the plan has changed", name)
	}
	s.post(200, "operator", "unsuspend", `{"cluster": "b1"}`)
	w.Edit("approval: true", "approval: false")

	// Another team's run is no change to the plan.
	read := s.digest("plan", `{"syncs": ["app"]}`)
	w.Ship(rollout.Request{Syncs: []string{"shop"}})
	s.post(200, "operator", "rollout", expecting(read))
	s.await("3", rollout.Succeeded)

	// A rollback is refused once it would undo another change, and before it aborts anything.
	read = s.digest("plan-rollback", `{"syncs": ["app"]}`)
	w.Push()
	begun, release := w.Hang()
	s.post(200, "operator", "rollout", `{"syncs": ["app"]}`)
	<-begun
	s.post(409, "operator", "rollback", expecting(read))
	assert.Zero(t, s.entriesOf("run-aborted"))

	// It stands while the run that it undoes goes on to other clusters.
	read = s.digest("plan-rollback", `{"syncs": ["app"]}`)
	release()
	s.await("4", rollout.Succeeded)
	s.post(200, "operator", "rollback", expecting(read))
	assert.Equal(t, "a1:healthy b1:healthy", fleettest.States(s.await("5", rollout.Succeeded)))
	assert.Equal(t, w.Clusters.State("a1").Sources, w.Clusters.State("b1").Sources)
}

func TestTheRecordNamesNoRevisionThatWasNotSeen(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Ship(rollout.Request{})
	bad := w.PushBad()
	w.Rollout(rollout.Request{}, rollout.ErrFailed)
	recorded := func() map[string]string {
		status, err := w.Open().Progress(t.Context())
		require.NoError(t, err)
		return status.Clusters[0].Revisions
	}
	_, _, err := w.Open().StartRollback(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"app": bad}, recorded(), "the rollback has not written yet")

	begun, _ := w.Hang()
	s := newSite(t, w, 0)
	<-begun
	s.post(200, "operator", "abort", "")
	assert.Empty(t, recorded(), "the write may or may not have happened")
	require.Eventually(t, func() bool {
		return get[clusterDetail](s, apiPath+"cluster?name=a1").Status.Revisions["app"] == bad
	}, time.Minute, 50*time.Millisecond)
}

func TestAFailedFormKeepsItsInputAndItsPage(t *testing.T) {
	t.Parallel()
	s := newSite(t, fleettest.New(t, []int{40}), 0)
	submit := func(status int, path, body string) string {
		return s.ask(status, "operator", "POST", pagePath+path, body, "Content-Type", "application/x-www-form-urlencoded")
	}
	page := submit(422, "freeze?page=&control=freeze", "reason=%22Quarter+end%22&until=Monday")
	assert.Contains(t, page, "is not a time")
	assert.Contains(t, page, `id="freeze" open`)
	assert.Contains(t, page, `value="&#34;Quarter end&#34;"`)
	assert.Contains(t, submit(400, "rollout?page=plan", "revisions=app+%3D+main"), "is not NAME=VALUE")

	// One mistake that every cluster has is not repeated for each.
	for n := 1; n <= 40; n++ {
		s.Edit(fmt.Sprintf("context: a%02d}", n), fmt.Sprintf("contxt: a%02d}", n))
	}
	s.post(422, "operator", "rollout", "")
	page = s.ask(200, "operator", "GET", pagePath, "")
	assert.LessOrEqual(t, strings.Count(page, "did you mean"), 4)
	assert.Less(t, strings.Index(page, `id="ask-freeze"`), strings.Index(page, "did you mean"))
}
