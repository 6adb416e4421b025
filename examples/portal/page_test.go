package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

// handlerOf returns the site's routes, with a portal that has no fleet and so rolls nothing out.
func handlerOf(t *testing.T, s *site) http.Handler {
	deploy := newPortal()
	t.Cleanup(func() { assert.NoError(t, deploy.Close()) })
	return s.routes(deploy)
}

func post(t *testing.T, s *site, form url.Values) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1/", strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response := httptest.NewRecorder()
	handlerOf(t, s).ServeHTTP(response, r)
	return response
}

func TestAnErrorNamesOnlyTheFieldsThatAreWrong(t *testing.T) {
	s := siteWith(t, "dev")
	for _, c := range []struct {
		team, cluster               string
		isTeamWrong, isClusterWrong bool
	}{
		{"", "dev", true, false},
		{"shop-", "dev", true, false},
		{"../shop", "dev", true, false},
		{strings.Repeat("x", 31), "dev", true, false},
		{"shop", "prod", false, true},
		{"Shop", "", true, true},
	} {
		for _, action := range []string{"request", "withdraw"} {
			response := post(t, s, url.Values{"team": {c.team}, "cluster": {c.cluster}, action: {""}})
			body := response.Body.String()
			assert.Equal(t, http.StatusBadRequest, response.Code, c)
			assert.Contains(t, body, `value="`+c.team+`"`)
			assert.Equal(t, c.isTeamWrong, strings.Contains(body, `id="team-error"`), c)
			assert.Equal(t, c.isClusterWrong, strings.Contains(body, `id="cluster-error"`), c)
		}
	}
	assert.NoDirExists(t, filepath.Join(s.dir, "requests"))
}

func TestAStorageFailureKeepsTheInput(t *testing.T) {
	s := siteWith(t, "dev")
	require.NoError(t, os.MkdirAll(filepath.Join(s.folder("dev"), "shop"), 0o755))
	response := post(t, s, url.Values{"team": {"shop"}, "cluster": {"dev"}})
	assert.Equal(t, http.StatusInternalServerError, response.Code)
	assert.Contains(t, response.Body.String(), "could not be saved")
	assert.Contains(t, response.Body.String(), `value="shop"`)
	assert.NotContains(t, response.Body.String(), s.dir)
}

func TestATeamRequestsAndWithdrawsByKeyboard(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Chromium")
	}
	s := siteWith(t, "dev", eksContext)
	require.NoError(t, s.save(request{Team: "search", Context: "dev"}))
	server := httptest.NewServer(handlerOf(t, s))
	defer server.Close()
	tab := browser.Start(t)
	evaluate := func(expression string) string { return browser.Run(tab, chromedp.Evaluate[string](expression)) }
	press := func(keys ...string) { browser.Run(tab, chromedp.KeyEvent(strings.Join(keys, ""))) }
	awaitFocus := func(selector string) {
		hasFocus := func() bool {
			return browser.Run(tab, chromedp.Evaluate[bool]("document.activeElement.matches('"+selector+"')"))
		}
		for deadline := time.Now().Add(30 * time.Second); !hasFocus(); time.Sleep(20 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "%s did not get the focus", selector)
		}
	}

	tab.Open(server.URL)
	tab.Type("#team", "My Shop")
	press(kb.Tab, kb.ArrowDown, kb.Tab, kb.Enter)
	tab.WaitFor("lower-case letters")
	awaitFocus("#team[aria-invalid]")
	assert.Equal(t, "My Shop", evaluate("document.forms[0].team.value"))
	assert.Equal(t, eksContext, evaluate("document.forms[0].cluster.value"))
	tab.Screenshot("example-error")

	evaluate("document.forms[0].team.value = ''")
	press("shop ", kb.Enter)
	tab.WaitFor("Requested shop on " + eksContext)
	awaitFocus("[role=status]")
	assert.FileExists(t, filepath.Join(s.dir, "requests", eksContext, "shop"))
	tab.Screenshot("example-requested")

	const background = "getComputedStyle(document.body).backgroundColor"
	light := evaluate(background)
	tab.Prefer("dark")
	tab.Resize(375, 700)
	assert.NotEqual(t, light, evaluate(background))
	assert.NotContains(t, tab.Text(), "are not deleted")
	tab.Type("summary[aria-label^='Withdraw shop']", kb.Enter)
	tab.WaitFor("Workloads that already run are not deleted")
	tab.Screenshot("example-withdraw-dark-phone")
	press(kb.Tab, kb.Enter)
	tab.WaitFor("Withdrew shop from " + eksContext)
	assert.NotContains(t, tab.Text(), "shop on")
	assert.Contains(t, tab.Text(), "search on dev")

	tab.Click("nav a[href='/deploy/']")
	tab.WaitFor("Signed in as platform-team")
	tab.Click("//a[contains(., 'Team requests')]")
	tab.WaitFor("Request your team's workloads")
}
