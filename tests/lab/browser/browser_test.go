package browser_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/webpage"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

const sampler = `{{define "content"}}<section class="card"><h1>{{.Data}}</h1>
<p>{{badge "good" "healthy"}} {{badge "bad" "failed"}} {{badge "warn" "drifted"}} {{badge "busy" "deploying"}} {{badge "waiting" "paused"}} {{badge "idle" "pending"}}</p>
{{diff "@@ app\n  same\n- old\n+ new\n~ other\n"}}
<details class="confirm"><summary class="button">Pause…</summary>
<form><label>Reason <input name="reason"></label><button class="danger">Pause now</button></form></details></section>{{end}}`

func TestTheSharedLookWorksInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Chromium")
	}
	page := webpage.MustParse[string](fstest.MapFS{"page.html": {Data: []byte(sampler)}}, nil, "page.html")
	mux := http.NewServeMux()
	mux.HandleFunc("/style.css", webpage.Asset)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		page.Write(w, r, http.StatusOK, webpage.Frame{Product: "fluxfleet", User: r.Header.Get("X-User")}, "Reason: "+r.FormValue("reason"))
	})
	server := httptest.NewServer(http.StripPrefix("/prefix", webpage.Secure(mux)))
	defer server.Close()

	tab := browser.Start(t)
	tab.SetHeader("X-User", "operator")
	tab.Open(server.URL + "/prefix/a/b")
	assert.NotContains(t, tab.Text(), "Pause now", "it takes a confirmation")
	tab.Click("summary")
	tab.Type("input", "an outage")
	tab.Screenshot("look-light")
	tab.Click("//button[.='Pause now']")
	tab.WaitFor("Reason: an outage")
	assert.Contains(t, tab.Text(), "Signed in as operator")

	background := chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor")
	light := browser.Run(tab, background)
	tab.Prefer("dark")
	tab.Resize(375, 700)
	assert.NotEqual(t, light, browser.Run(tab, background))
	tab.Screenshot("look-dark-phone")
}
