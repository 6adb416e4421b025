package portal

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/fake"
	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

func TestAReleaseManagerSeesCommitsAndDecides(t *testing.T) {
	needsChromium(t)
	metrics, err := lab.StartPrometheus(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(metrics.Stop)
	w := fleettest.New(t, []int{1, 2})
	w.AddSync("shop")
	first := commitAs(w, "Platform team", "Add the web frontend", "app/web.yaml", deployment("web", "1.4"), "app/old.yaml", deployment("legacy", "1"))
	w.Ship(rollout.Request{})
	w.Edit("wave=a, ", fmt.Sprintf(`wave=a, soak: 6s, gates: [{name: errors, prometheus: {url: %q, query: '0.004 + 0.003 * sin(vector(time()))', max: 0.01, interval: 1s}}]`, metrics.URL))
	w.Edit("wave=b, ", "wave=b, approval: true, forbidSelfApproval: true")
	commitAs(w, "Web team", "Upgrade web to 1.5, with <b>faster</b> checkout", "app/web.yaml", deployment("web", "1.5"), "app/a-cache.yaml", deployment("a-cache", "7"))
	commitAs(w, "Platform team", "Remove the legacy frontend", "app/old.yaml", "")
	s := newSite(t, w, 0)

	tab := s.open(manager, "")
	s.awaitText(tab, "#sync-app", "Add the web frontend")
	s.awaitText(tab, "#sync-app", "2 behind main")
	assert.Contains(t, textOf(tab, "#sync-app .byline"), "Platform team")
	assert.Regexp(t, `\d+ (s|min) ago`, textOf(tab, "#sync-app .byline"))
	assert.Equal(t, strings.TrimSuffix(w.RepositoryURL(), ".git")+"/commit/"+first, browser.Evaluate[string](tab, "document.querySelector('#sync-app a.hash').href"))

	// A run starts only from the plan that was read.
	s.visit(tab, "plan?syncs=app")
	tab.WaitFor("Ships 2 commits")
	photograph(tab, "3-plan")
	tab.Type("[name=select]", "wave=a")
	tab.Click("#do-start")
	tab.WaitFor("the plan has changed since you read it")
	tab.WaitFor("of 1 cluster to update")
	s.visit(tab, "plan?syncs=app")
	tab.WaitFor("Ships 2 commits")
	commitAs(w, "Web team", "Raise the cache's limit", "app/a-cache.yaml", deployment("a-cache", "8"))
	tab.Click("#do-start")
	tab.WaitFor("the plan has changed since you read it")
	tab.WaitFor("Ships 3 commits")
	assert.Equal(t, 1, s.entriesOf("run-started"))
	tab.Click("#do-start")
	tab.WaitFor("You started this run, and wave b must be approved by someone else")
	assert.True(t, browser.Evaluate[bool](tab, "document.querySelector('#approve-2-b').disabled"))
	s.post(200, "operator", "rollout", `{"syncs": ["shop"]}`)
	s.post(200, "operator", "freeze", `{"reason": "Stocktaking", "select": "wave=b", "until": "48h"}`)
	w.AwaitState("3", rollout.AwaitingApproval)

	s.visit(tab, "")
	s.awaitText(tab, "#sync-app td:last-child .arrival", "Raise the cache's limit")
	assert.Contains(t, textOf(tab, "#sync-app td:last-child .arrival"), "awaiting approval")
	assert.Contains(t, textOf(tab, "#run-2"), "waits for an approver other than "+manager)
	assert.Contains(t, textOf(tab, "#run-3"), "frozen by operator")
	photograph(tab, "3-overview")
	tab.Click("[id^=ask-unfreeze]")
	tab.Click("[id^=do-unfreeze]")
	tab.WaitForNo("Stocktaking")

	approver := s.open("approver", "run?id=2")
	approver.WaitFor("Ships 3 commits")
	approval := textOf(approver, "#approval-b")
	assert.Contains(t, approval, "Upgrade web to 1.5, with <b>faster</b> checkout")
	assert.Contains(t, approval, "example.com/web 1.4 -> 1.5")
	assert.Regexp(t, `^- Deployment default/legacy\n`, textOf(approver, "#approval-b .diff"), "deletions come first")
	assert.Regexp(t, `Gate errors\s+✓ passed`, textOf(approver, "#stage-a"))
	assert.Greater(t, browser.Evaluate[int](approver, "document.querySelector('#stage-a polyline').points.length"), 4)
	assert.Contains(t, approver.Text(), "This needs the role operator")
	photograph(approver, "3-approval")
	approver.DoubleClick("#do-approve-2-b", 30*time.Millisecond)
	w.AwaitState("2", rollout.Succeeded)
	assert.Equal(t, 1, s.entriesOf("wave-approved"))

	s.visit(tab, "rollback?syncs=app")
	tab.WaitFor("Takes back 3 commits")
	assert.Regexp(t, `→ `+first[:8]+` on\s+b1\s+b2\s+a1`, textOf(tab, ".shipment"))
	assert.Contains(t, textOf(tab, ".diff"), "- Deployment default/a-cache")
	photograph(tab, "3-rollback")
	tab.Click("#do-start")
	tab.WaitFor("Rollback, run 4")
	tab.WaitFor("succeeded")
	assert.Equal(t, first, w.Clusters.State("b2").Sources["app"])
	photograph(tab, "3-run")
	tab.Open(s.url + "/?all")
	photograph(tab, "3-fleets")
}

func TestHealthIsLiveOnEveryPage(t *testing.T) {
	needsChromium(t)
	w := fleettest.New(t, []int{1, 2}, "", "approval: true")
	w.Ship(rollout.Request{})
	s := newSite(t, w, 0)
	overview, cluster := s.open("operator", ""), s.open("operator", "cluster?name=b1")
	overview.WaitFor("The oldest health check was")
	cluster.WaitFor("shows no drift")

	w.Break("b1", true)
	w.Clusters.SetFaults("b2", fake.Faults{Down: true})
	s.awaitText(overview, "#failing", "Deployment default/<b>web</b> is not ready")
	s.awaitText(overview, "#failing", "connection refused")
	s.awaitText(cluster, "#tree ul ul", "It is not ready")
	assert.Regexp(t, `unhealthy, checked \d+ s ago`, cluster.Text())
	assert.Contains(t, s.ask(200, "viewer", "GET", "/metrics", ""), `state="unhealthy",wave="b"} 1`)
	assert.Equal(t, 1, get[fleetList](s, "/api/fleets").Fleets[0].Clusters[rollout.Unhealthy])
	photograph(overview, "3-failing")
	photograph(cluster, "3-cluster")

	cluster.Click("#ask-suspend")
	cluster.Click("#do-suspend")
	cluster.WaitFor("cluster suspended")
	assert.True(t, w.Clusters.State("b1").Suspended)
	w.Break("b1", false)
	w.Break("b2", false)
	cluster.Click("[id^=ask-unsuspend]")
	cluster.Click("[id^=do-unsuspend]")
	overview.WaitFor("3 healthy")
	assert.False(t, w.Clusters.State("b1").Suspended)

	// An earlier wave that fails while the run waits is the approver's business.
	w.Push()
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	s.visit(overview, "run?id=2")
	w.Break("a1", true)
	overview.WaitFor("1 cluster of wave a passed, and failed later")
}

func TestTheApprovalShowsWhatWasSkippedOrSuspended(t *testing.T) {
	needsChromium(t)
	w := fleettest.New(t, []int{2, 3}, "", "approval: true")
	w.Ship(rollout.Request{})
	s := newSite(t, w, 0)
	w.Break("a1", true)
	w.Push()
	s.post(200, "operator", "rollout", "")
	s.await("2", rollout.Failed)
	tab := s.open(manager, "run?id=2")
	tab.Click("#ask-skip-2")
	tab.Click("#choice-clusters-a1 input")
	w.Break("a1", false)
	tab.Click("#do-skip-2")
	tab.WaitFor("1 cluster of wave a failed in this run")
	assert.Contains(t, textOf(tab, "#stage-a"), "after it failed: was already unhealthy before this run: Deployment default/<b>web</b> is not ready")
	s.awaitText(tab, "#approval-b .group .names", "b3")

	s.post(200, "operator", "skip", `{"cluster": "b2"}`)
	s.post(200, "operator", "suspend", `{"cluster": "b3"}`)
	tab.WaitFor("no longer what is shown here")
	assert.True(t, browser.Evaluate[bool](tab, "document.querySelector('#do-approve-2-b').disabled"))
	s.visit(tab, "run?id=2")
	s.awaitText(tab, "#approval-b", "Left out, since it is suspended: b3")
	assert.Contains(t, textOf(tab, "#approval-b"), "Left out, since it was skipped: b2")
	assert.Equal(t, "b1", strings.TrimSpace(textOf(tab, "#approval-b .group .names")))
	assert.Equal(t, "b1", strings.TrimSpace(textOf(tab, "#approval-b .shipment .names")))
	photograph(tab, "3-skipped")
	s.post(200, "operator", "abort", "")

	// A wave of suspended clusters can be skipped, as its message says.
	s.post(200, "operator", "suspend", `{"cluster": "a1"}`)
	s.post(200, "operator", "suspend", `{"cluster": "a2"}`)
	w.Push()
	s.post(200, "operator", "rollout", "")
	s.visit(tab, "")
	tab.WaitFor("or skip them all")
	tab.Click("#ask-skip-3")
	tab.Click("#choice-clusters-a1 input")
	tab.Click("#choice-clusters-a2 input")
	tab.Click("#do-skip-3")
	tab.Click("#review-3")
	tab.WaitFor("No cluster of wave a has verified this change")
}

func TestAnAbortedRollbackCanBeRepeatedAndHidesNoRevision(t *testing.T) {
	needsChromium(t)
	w := fleettest.New(t, []int{2}, "concurrency: 1")
	good := w.Push()
	w.Ship(rollout.Request{})
	bad := w.PushBad()
	w.Rollout(rollout.Request{}, rollout.ErrFailed)
	s := newSite(t, w, 0)
	begun, release := w.Hang()
	s.post(200, "operator", "rollback", "")
	<-begun
	s.post(200, "operator", "abort", "")
	require.Equal(t, bad, w.Clusters.State("a1").Sources["app"])

	tab := s.open("operator", "cluster?name=a1")
	s.awaitText(tab, "#syncs", bad[:8])
	assert.NotContains(t, textOf(tab, "#syncs"), good[:8])
	s.visit(tab, "")
	assert.Contains(t, textOf(tab, "#sync-app"), bad[:8])
	release()
	tab.Click("#run-3 a[href*=rollback]")
	tab.WaitFor("Takes back 1 commit")
	assert.Contains(t, tab.Text(), `data.release: "r3" -> "r2"`)
	tab.Click("#do-start")
	tab.WaitFor("succeeded")
	assert.Equal(t, good, w.Clusters.State("a1").Sources["app"])
}

func TestADiffOutlivesItsRequestAndIsRetried(t *testing.T) {
	needsChromium(t)
	w := fleettest.New(t, []int{1, 1}, "", "approval: true")
	w.Ship(rollout.Request{})
	w.Push()
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	s := newSite(t, w, 0)

	release := w.Clusters.Stall("b1")
	tab := s.open("approver", "run?id=2")
	tab.WaitFor("Computing the plan")
	s.visit(tab, "run?id=2")
	w.Clusters.SetFaults("b1", fake.Faults{Down: true})
	release()
	s.awaitText(tab, "#approval-b", "connection refused")
	assert.NotContains(t, tab.Text(), "context canceled")

	w.Clusters.SetFaults("b1", fake.Faults{})
	tab.WaitForNo("connection refused")

	w.Push("script: ${TOKEN}")
	s.visit(tab, "plan")
	s.awaitText(tab, ".list.bad", "has no value")
	assert.Contains(t, tab.Text(), "This needs the role operator")
	background := browser.Evaluate[string](tab, "getComputedStyle(document.querySelector('.diff .failure')).backgroundColor")
	assert.Equal(t, "rgb(179, 32, 26)", background, "a failed pre-check is the strongest line of its diff")
	photograph(tab, "3-failed-checks")
}

func TestManyTabsStayCurrentAndHistoryFitsAPhone(t *testing.T) {
	needsChromium(t)
	w := fleettest.New(t, []int{1})
	s := newSite(t, w, 0)
	user := "operator+" + strings.Repeat("a.very.long.address", 4) + "@example.com"
	var tabs []*browser.Tab
	for range 6 {
		tabs = append(tabs, s.open(user, ""))
	}
	history := s.open(user, "history")
	history.Resize(375, 700)
	commit := commitAs(w, "Web team", "Link to https://example.com/"+strings.Repeat("long", 20))
	s.post(200, user, "rollout", "")
	for _, tab := range tabs {
		tab.WaitFor("succeeded")
	}
	history.WaitFor("run ended")
	finished := textOf(history, ".history li:has(a[href*='cluster?'])")
	assert.Contains(t, finished, commit[:8]+" Link to")
	assert.Contains(t, history.Text(), user+"\n\nRun 1: run started")
	photograph(history, "3-history")
	photograph(tabs[0], "3-long-names")
}

func TestAThousandClustersStayReadable(t *testing.T) {
	needsChromium(t)
	s := newSite(t, fleettest.New(t, []int{5, 95, 900}, "", "concurrency: 20, maxFailures: 50%", "concurrency: 40, maxFailures: 5%"), 0)
	s.post(200, "operator", "rollout", "")
	s.await("1", rollout.Succeeded)

	s.Edit("wave=c, ", "wave=c, approval: true, ")
	s.Push()
	tab := s.open(manager, "plan")
	tab.WaitFor("of 1000 clusters to update")
	photograph(tab, "1000-plan")
	for n := 1; n <= 40; n++ {
		s.Break(fmt.Sprintf("b%02d", n), true)
	}
	tab.Click("#do-start")
	tab.WaitFor("of 900 clusters to update")
	tab.WaitFor("40 clusters of wave b failed in this run")
	photograph(tab, "1000-approval")

	s.Break("c007", true)
	s.OnWrite(func(ctx context.Context, cluster string) error {
		if cluster > "c200" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	tab.Click("#do-approve-2-c")
	tab.WaitFor("Approved by")
	s.visit(tab, "")
	tab.WaitFor("40 updating")
	tab.WaitFor("660 pending")
	assert.Contains(t, []int{1, 2}, strings.Count(tab.Text(), "Deployment default/<b>web</b> is not ready"),
		"a cause stays text, and is shown once as the run found it, and once as the health checks do")
	assert.Less(t, browser.Evaluate[float64](tab, "document.querySelector('#abort-2').getBoundingClientRect().bottom"), 400.0)
	assert.Less(t, browser.Evaluate[int](tab, "document.documentElement.scrollHeight"), 1800, "all waves fit on two screens")
	photograph(tab, "1000-overview")

	tab.Type("[name=find]", "c12\r")
	tab.WaitFor("c129")
	assert.Equal(t, 10, browser.Evaluate[int](tab, "document.querySelectorAll('.tiles a').length"))
	for name, page := range map[string][2]string{
		"cluster": {"cluster?name=c007", "cluster finished"}, "history": {"history", "Older entries"}, "rollback": {"rollback", "Takes back"},
	} {
		s.visit(tab, page[0])
		tab.WaitFor(page[1])
		photograph(tab, "1000-"+name)
	}
}

func TestARunCanBeControlledByKeyboard(t *testing.T) {
	needsChromium(t)
	s := newSite(t, fleettest.New(t, []int{3}, "concurrency: 1"), 0)
	tab := s.open("operator", "")
	next := make(chan struct{})
	s.OnWrite(func(ctx context.Context, _ string) error {
		select {
		case <-next:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	s.press(tab, "go-rollout", "\r")
	s.press(tab, "do-start", "\r")
	tab.WaitFor("1 updating")

	// The page refreshes under an open confirmation, which keeps its text and the focus. So does an error.
	s.press(tab, "ask-skip-1", "\r")
	s.press(tab, "skip-1-cluster", "a33")
	next <- struct{}{}
	tab.WaitFor("1 healthy")
	s.press(tab, "skip-1-cluster", "\r")
	tab.WaitFor("has no cluster a33")
	s.press(tab, "skip-1-cluster", kb.End+"\b\r")
	tab.WaitFor("1 skipped")

	s.press(tab, "ask-pause-1", "\r")
	s.press(tab, "do-pause-1", "\r")
	tab.WaitFor("Paused by operator")
	next <- struct{}{}
	s.await("1", rollout.Paused)
	s.press(tab, "do-resume-1", "\r")
	tab.WaitFor("succeeded")
}
