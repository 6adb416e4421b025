package portal

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

const manager = "operator+approver"

// needsChromium skips a test in a short run, and otherwise runs it in parallel.
func needsChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("this starts Chromium")
	}
	t.Parallel()
}

// open opens one of the fleet's pages in a new tab.
func (s *site) open(user, page string) *browser.Tab {
	var tab *browser.Tab
	if s.browser == nil {
		s.browser = browser.Start(s.t)
		tab = s.browser
	} else {
		tab = s.browser.NewTab(s.t)
	}
	tab.SetHeader(userHeader, user)
	s.visit(tab, page)
	return tab
}

func (s *site) visit(tab *browser.Tab, page string) {
	tab.Open(s.url + "/fleets/" + s.Name + "/" + page)
}

// textOf returns the visible text of the first element that matches a selector, or "".
func textOf(tab *browser.Tab, selector string) string {
	return browser.Evaluate[string](tab, fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector))
}

// awaitText waits until an element shows a text.
func (s *site) awaitText(tab *browser.Tab, selector, text string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(textOf(tab, selector), text); time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waiting for %q in %s:\n%s", text, selector, tab.Text())
	}
}

// photograph checks that the page fits a phone. If screenshots are kept, it takes them on a desktop too, and in both themes.
func photograph(tab *browser.Tab, name string) {
	tab.Resize(375, 700)
	tab.Screenshot(name + "-phone-light")
	if os.Getenv(browser.ScreenshotsVariable) != "" {
		tab.Prefer("dark")
		tab.Screenshot(name + "-phone-dark")
		tab.Resize(1280, 800)
		tab.Screenshot(name + "-desktop-dark")
		tab.Prefer("light")
		tab.Screenshot(name + "-desktop-light")
	}
	tab.Resize(1280, 800)
}

// press presses Tab until an element has the focus, and then types keys.
func (s *site) press(tab *browser.Tab, id, keys string) {
	s.t.Helper()
	browser.Run(tab, chromedp.WaitReady("#"+id))
	for tabs := 0; browser.Evaluate[string](tab, "document.activeElement.id") != id; tabs++ {
		require.Less(s.t, tabs, 60, "Tab does not reach %s", id)
		browser.Run(tab, chromedp.KeyEvent("\t"))
	}
	browser.Run(tab, chromedp.KeyEvent(keys))
}

// commitAs pushes a change with a subject and an author, and returns its hash. The files are as for World.Commit.
func commitAs(w *fleettest.World, author, subject string, files ...string) string {
	w.Repository().Message = subject
	w.Git("config", "user.name", author)
	return w.Commit(files...)
}

func deployment(name, version string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: default}, "+
		"spec: {template: {spec: {containers: [{name: %[1]s, image: 'example.com/%[1]s:%s'}]}}}}", name, version)
}

// entriesOf counts the entries of a kind in the history.
func (s *site) entriesOf(kind string) int {
	entries := get[historyPage](s, apiPath+"history?limit=500").Entries
	return len(slices.DeleteFunc(entries, func(e rollout.Entry) bool { return e.What != kind }))
}
