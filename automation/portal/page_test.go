package portal

import (
	"context"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

func (s *site) open(user, path string) *browser.Tab {
	if testing.Short() {
		s.t.Skip("this starts Chromium")
	}
	tab := browser.Start(s.t)
	tab.SetHeader(userHeader, user)
	tab.Open(s.url + path)
	return tab
}

func evaluate[T any](tab *browser.Tab, script string) T {
	return browser.Run(tab, chromedp.Evaluate[T](script))
}

func TestAThousandClustersStayReadable(t *testing.T) {
	s := newSite(t, fleettest.New(t, []int{5, 95, 900}, "", "concurrency: 20", "concurrency: 40, maxFailures: 5%"), 0)
	tab := s.open("operator", "/")
	s.post(200, "operator", "rollout", "")
	s.await("1", rollout.Succeeded)

	s.Push()
	for _, cluster := range []string{"c007", "c123", "c200"} {
		s.Break(cluster, true)
	}
	s.OnWrite(func(ctx context.Context, cluster string) error {
		if cluster > "c400" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	s.post(200, "operator", "rollout", "")
	tab.WaitFor("40 updating")
	tab.WaitFor("460 pending")
	tab.Screenshot("1000-clusters")
	assert.Contains(t, tab.Text(), "Deployment default/<b>web</b> is not ready", "what a cluster says stays text")
	assert.Less(t, evaluate[int](tab, "document.documentElement.scrollHeight"), 1600, "all waves fit on two screens")
	tab.Resize(375, 700)
	tab.Prefer("dark")
	tab.Screenshot("1000-clusters-phone-dark")

	tab.Type("[name=find]", "c12\r")
	tab.WaitFor("c129")
	assert.Equal(t, 10, evaluate[int](tab, "document.querySelectorAll('.tiles li').length"))
}

func TestARunCanBeControlledByKeyboard(t *testing.T) {
	s := newSite(t, fleettest.New(t, []int{3}, "concurrency: 1"), 0)
	tab := s.open("operator", "/")
	// press presses Tab until an element has the focus, and then types keys.
	press := func(id, keys string) {
		for tabs := 0; evaluate[string](tab, "document.activeElement.id") != id; tabs++ {
			assert.Less(t, tabs, 30, "Tab does not reach %s", id)
			browser.Run(tab, chromedp.KeyEvent("\t"))
			if t.Failed() {
				t.FailNow()
			}
		}
		browser.Run(tab, chromedp.KeyEvent(keys))
	}
	next := make(chan struct{})
	s.OnWrite(func(ctx context.Context, _ string) error {
		select {
		case <-next:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	press("ask-rollout", "\r")
	press("do-rollout", "\r")
	tab.WaitFor("1 updating")

	// The page refreshes under an open confirmation, which keeps its text and the focus.
	press("ask-skip", "\r")
	press("skip-cluster", "a3")
	next <- struct{}{}
	tab.WaitFor("1 healthy")
	press("skip-cluster", "\r")
	tab.WaitFor("1 skipped")

	press("ask-pause", "\r")
	press("do-pause", "\r")
	tab.WaitFor("Pause…")
	assert.Eventually(t, func() bool { return get[historyPage](s, apiPath+"history").Entries[0].What == "run-paused" }, time.Minute, 20*time.Millisecond)
	next <- struct{}{}
	tab.WaitFor("Resume")
	press("do-resume", "\r")
	tab.WaitFor("succeeded")

	assert.NotContains(t, s.ask(200, "viewer", "GET", pagePath, ""), "<button")
	assert.Contains(t, s.ask(409, "operator", "POST", pagePath+"pause", "run=1", "Content-Type", "application/x-www-form-urlencoded"), "no run is under way")
}
