package agent

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

// page is the agent's status page in Chromium, signed in as admin.
type page struct {
	*browser.Tab
	*replica
}

func TestThePageInChromium(t *testing.T) {
	s := newScene(t)
	first := s.push("web.json", withSecrets("web:1"), "web.parameters.json", secretFile("hush-the-first"))
	r := s.start("--approval", "--name", "production")
	r.ask(3, "sync")
	r.ask(0, "approve", first)
	p := page{browser.Start(t), r}
	p.SpeedUp(3)
	p.Open(strings.Replace(r.url, "//", "//me:"+token+"@", 1))
	p.WaitFor("✓ healthy")
	assert.NotContains(t, p.Text(), "Drift")
	p.screenshots("agent-healthy")

	p.keepsUpdatingWhileInUse()
	approved := p.holdsBackASupersededDiff()
	p.showsARequestedSync()
	p.overridesNoUnseenPause()
	p.showsTheWorstState(approved)

	p.Click("//summary[starts-with(., 'Noise')]")
	r.stop()
	p.WaitFor("The server is not responding")
}

func (p page) js(expression string) string {
	return browser.Evaluate[string](p.Tab, "(($) => String(("+expression+")))((selector) => document.querySelector(selector))")
}

// screenshots also checks that the page fits a phone.
func (p page) screenshots(name string) {
	p.Prefer("dark")
	p.Resize(375, 800)
	p.Screenshot(name + "-dark-phone")
	p.Prefer("light")
	p.Resize(1280, 800)
	p.Screenshot(name)
}

// asOperator calls the API as another user.
func (p page) asOperator(action, body string) {
	code, answer := p.request(http.MethodPost, "/api/"+action, body, "Authorization", "Bearer token-of-the-operator")
	require.Equal(p.t, http.StatusOK, code, answer)
}

// submitAnyway sends a form that is held back, as a reader can before the page has noticed a change.
func (p page) submitAnyway(selector string) { p.js(`$("` + selector + `").submit()`) }

func (p page) keepsUpdatingWhileInUse() {
	assert.NotContains(p.t, p.Text(), "runningStatus")
	p.Click("//summary[starts-with(., 'Noise')]")
	p.WaitFor("runningStatus")
	hash := p.js(`$("#sync button").focus(), getSelection().selectAllChildren($("#history code")), getSelection()`)

	p.push("web.json", withSecrets("web:2"), "web.parameters.json", secretFile("hush-another"))
	p.ask(3, "sync")
	p.WaitFor(`+     properties.template.containers.0.image: "web:2"`)
	assert.Equal(p.t, "true,Sync now,"+hash, p.js(`[$("#current details").open, document.activeElement.textContent, getSelection()]`))
	assert.NotContains(p.t, p.js(`$("main").textContent`), "hush-")
	p.js(`getSelection().empty(), $("#current details").open = false`)
}

func (p page) holdsBackASupersededDiff() (approved string) {
	second := p.status().Next.Commit
	p.Click("//summary[.='Approve…']")
	p.screenshots("agent-waiting")

	third := p.push("web.json", withSecrets("web:3"))
	p.ask(3, "sync")
	p.WaitFor("This diff is out of date. There is a newer one, for commit " + third[:12])
	assert.Contains(p.t, p.Text(), `image: "web:2"`)
	assert.Contains(p.t, p.Text(), "This approval applies only to "+second[:12])
	assert.Equal(p.t, "true", p.js(`$("#changes form button").disabled`))
	p.screenshots("agent-superseded")
	p.submitAnyway("#changes form")
	p.WaitFor("the commit waiting for approval is " + third[:12])

	p.Click("//summary[.='Approve…']")
	p.DoubleClick("//button[.='Approve and deploy']", 0)
	p.reaches(third, state.Healthy)
	assert.Equal(p.t, "web:3", p.web())
	p.WaitFor("found no drift")
	assert.Equal(p.t, 1, strings.Count(p.Text(), third[:12]+" scheduled: approved by admin"))
	return third
}

func (p page) showsARequestedSync() {
	p.waitForRequestedSync()
	// Each sync waits for its what-if until the test lets it go on.
	proceed := make(chan struct{})
	p.Observe(func(r *http.Request) {
		if strings.HasSuffix(strings.ToLower(r.URL.Path), "/whatif") {
			select {
			case <-proceed:
			case <-p.t.Context().Done():
			}
		}
	})
	p.Click("#sync button")
	p.WaitFor("Requested sync: ↻ running")
	p.Click("#sync button")
	p.WaitFor("Requested sync: ○ pending")
	assert.Regexp(p.t, `sync +pending`, p.ask(0, "status"))
	close(proceed)
	p.waitForRequestedSync()
}

func (p page) overridesNoUnseenPause() {
	const fields = `[$("#reason").value, $("#for").value, $("#set-pause").open]`
	p.Click("//summary[.='Pause…']")
	p.Type("#reason", "<b>an outage</b>")
	p.js(`$("#for").value = "8h"`)
	p.asOperator("pause", `{"reason": "a migration"}`)
	p.WaitFor("operator has paused the agent since this form was shown")
	assert.Equal(p.t, "<b>an outage</b>,8h,true", p.js(fields))

	p.submitAnyway("#pause-form")
	p.WaitFor("Could not pause: the pause has changed: operator paused")
	assert.Equal(p.t, "a migration", p.status().Pause.Reason)
	p.asOperator("sync", "")
	p.waitForRequestedSync()
	assert.Equal(p.t, "<b>an outage</b>,8h,true", p.js(fields), "after the refusal and an update")
	assert.Contains(p.t, p.Text(), "Could not pause")
	p.screenshots("agent-refused")
	p.Click("//button[.='Pause']")
	p.WaitFor(" UTC: <b>an outage</b>")

	p.Click("//summary[.='Resume…']")
	p.asOperator("pause", `{"reason": "see https://example.com/`+strings.Repeat("incident", 40)+`"}`)
	p.WaitFor("operator has paused the agent since this form was shown")
	p.submitAnyway("#resume-form")
	p.WaitFor("Could not resume: the pause has changed")
	assert.NotNil(p.t, p.status().Pause)
	p.screenshots("agent-long-address")
}

// waitForRequestedSync waits until the page shows that the latest requested sync has finished.
func (p page) waitForRequestedSync() {
	p.until("the sync has ended", func() bool { return !p.status().Busy })
	p.WaitFor("Requested sync: ○ finished at " + p.status().RequestedSync.Ended.Format(time.DateTime))
}

func (p page) showsTheWorstState(current string) {
	const headline = `$("#headline").innerText.replace(/\s+/g, " ")`
	p.push("web.json", withSecrets("web:4"))
	p.ARM.SetRevision("web:3", brokenRevision)
	p.ask(1, "sync")
	p.WaitFor(`image: "web:4"`)
	p.WaitFor("✕ unhealthy")
	assert.Equal(p.t, "production ✕ unhealthy ◷ paused ◷ waiting", p.js(headline))

	p.Click("//summary[.='Resume…']")
	p.Click("//button[.='Resume']")
	p.WaitFor("resumed by admin")
	assert.Regexp(p.t, `(?s)^production: unhealthy\n.*next +\w+ waiting`, p.ask(1, "sync"))
	_, metrics := p.request(http.MethodGet, "/metrics", "", "Authorization", "Bearer "+token)
	for _, want := range []string{`state{state="unhealthy"} 1`, `state{state="waiting"} 0`, `state_active{state="waiting"} 1`} {
		assert.Contains(p.t, metrics, "fluxfleet_agent_"+want)
	}

	invalid := p.push("web.json", "{\n  oops\n}")
	p.ask(1, "sync")
	p.WaitFor("This diff is out of date. The next commit is now " + invalid[:12])
	p.Click("#changes .outdated button")
	p.WaitFor("What-if has not run for this commit, because it is invalid")
	assert.Contains(p.t, p.Text(), "web.json:2: not valid JSON")
	assert.Equal(p.t, "production ✕ unhealthy ✕ invalid", p.js(headline))

	require.NoError(p.t, p.ARM.SetImage(appID("dev", "web"), "web:by-hand"))
	p.ask(0, "pause", "--reason", "rolled back by hand")
	p.ask(1, "sync")
	p.WaitFor("Drift from " + current[:12])
	p.screenshots("agent-troubled")
	p.Resize(375, 800)
	assert.Contains(p.t, p.js(`$("#history").innerText`), current[:12])
}
