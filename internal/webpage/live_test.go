package webpage_test

import (
	"fmt"
	"html/template"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/webpage"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

var livePage = webpage.MustParse[template.HTML](fstest.MapFS{"page.html": {Data: []byte(`{{define "content"}}{{.Data}}{{end}}`)}}, nil, "page.html")

// site serves one live page, whose content the test sets, and has a tab that shows it.
type site struct {
	t      *testing.T
	tab    *browser.Tab
	server *httptest.Server
	posts  atomic.Int64

	mu      sync.Mutex
	content string
	version int
	// override, if set, answers in place of the page.
	override http.HandlerFunc
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	content, title, override := s.content, fmt.Sprintf("version %d.", s.version), s.override
	s.mu.Unlock()
	switch {
	case strings.Contains(r.URL.Path, "."):
		webpage.Asset(w, r)
	case r.Method == http.MethodPost:
		s.posts.Add(1)
		delay, _ := time.ParseDuration(r.FormValue("delay"))
		time.Sleep(delay)
		webpage.Redirect(w, r, "/")
	case override != nil:
		override(w, r)
	default:
		frame := webpage.Frame{Product: "test", Title: title, Live: webpage.Root(r)}
		livePage.Write(w, r, http.StatusOK, frame, template.HTML(content+"<footer>"+title+"</footer>"))
	}
}

// open shows the content, in a tab whose timers run five times faster.
func (s *site) open(content string) {
	s.set(content)
	s.tab.SpeedUp(5)
	s.tab.Open(s.server.URL)
}

// set changes the content, and returns a text that only this version of the page has.
func (s *site) set(content string) (marker string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content = content
	s.version++
	return fmt.Sprintf("version %d.", s.version)
}

// update changes the content, and waits until the tab has fetched it.
func (s *site) update(content string) {
	s.t.Helper()
	s.tab.WaitFor(s.set(content))
}

func (s *site) answerWith(override http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.override = override
}

// js returns the value of a JavaScript expression as text. In it, $ is document.querySelector.
func (s *site) js(expression string) string {
	s.t.Helper()
	return browser.Evaluate[string](s.tab, "(($) => String("+expression+"))((selector) => document.querySelector(selector))")
}

// assertAsServed checks that patching has left what a reload would show, apart from which sections are open.
func (s *site) assertAsServed() {
	s.t.Helper()
	served := s.js(`(() => {
		const request = new XMLHttpRequest();
		request.open("GET", "/", false);
		request.send();
		return new DOMParser().parseFromString(request.responseText, "text/html").querySelector("main").innerHTML;
	})()`)
	assert.Equal(s.t, served, strings.ReplaceAll(s.js(`$("main").innerHTML`), ` open=""`, ""))
}

func TestALivePageInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Chromium")
	}
	first := browser.Start(t)
	for name, test := range map[string]func(*testing.T, *site){
		"what the reader is doing survives changes to a list":  readerStateSurvives("<ul>%s</ul>", `<li id="%s">%s</li>`),
		"what the reader is doing survives changes to a table": readerStateSurvives("<table><tbody>%s</tbody></table>", `<tr id="%s"><td>%s</td></tr>`),
		"elements without an ID are recognised":                elementsWithoutAnID,
		"fields keep their values":                             fieldsKeepTheirValues,
		"SVG is patched":                                       svgIsPatched,
		"eight tabs keep updating":                             eightTabs,
		"each failure has its warning":                         failuresWarn,
		"a changed subject is held back":                       subjectIsHeldBack,
		"a kept element stays":                                 keptElementStays,
		"a double click posts once":                            doubleClickPostsOnce,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{t: t}
			s.server = httptest.NewServer(webpage.Secure(s))
			t.Cleanup(func() { s.server.Close() })
			s.tab = first.NewTab(t)
			test(t, s)
		})
	}
}

func readerStateSurvives(list, item string) func(*testing.T, *site) {
	return func(t *testing.T, s *site) {
		age := 0
		render := func(order string) string {
			age += 7
			parts := map[string]string{
				"details":  `<details><summary>More</summary>inside</details>`,
				"selected": fmt.Sprintf(`<p id="hash">commit 74fd0e3, %d s ago</p>`, age),
				"scrolled": `<pre class="diff">` + strings.Repeat("line\n", 200) + `</pre>`,
				"typed":    `<input name="reason">`,
				"focused":  `<button>Go</button>`,
			}
			var items strings.Builder
			for id := range strings.FieldsSeq(order) {
				fmt.Fprintf(&items, item+"\n", id, fmt.Sprint(parts[id], " <b>", age, "</b>"))
			}
			return fmt.Sprintf(list, &items)
		}
		const start, reversed = "a details selected scrolled typed focused b", "focused typed c scrolled selected details"
		s.open(render(start))
		s.tab.Click("summary")
		s.tab.Type("input", "half a sen")
		s.js(`$("pre").scrollTop = 300, $("input").setSelectionRange(2, 4)`)
		for _, order := range []string{reversed, start} {
			s.update(render(order))
			assert.Equal(t, "reason,2,4", s.js(`[document.activeElement.name, $("input").selectionStart, $("input").selectionEnd]`), order)
		}

		s.js(`$("button").focus(), getSelection().setBaseAndExtent($("#hash").firstChild, 7, $("#hash").firstChild, 14)`)
		for _, order := range []string{"new " + start, "details selected scrolled typed focused", reversed, start} {
			s.update(render(order))
			assert.Equal(t, "true,74fd0e3,300,half a sen,BUTTON",
				s.js(`[$("details").open, getSelection(), $("pre").scrollTop, $("input").value, document.activeElement.tagName]`), order)
			s.assertAsServed()
		}
	}
}

func elementsWithoutAnID(t *testing.T, s *site) {
	const form = `<section class="card">%d<form id="f">%s<input name="id"></form></section>`
	s.open(fmt.Sprintf(form, 1, "") + `<ul><li>older</li><li>oldest</li></ul>`)
	s.tab.Type("input", "typed")
	s.js(`getSelection().selectAllChildren($("li"))`)
	s.update(`<section class="card">new</section>` + fmt.Sprintf(form, 2, `<input type="hidden" name="run" value="7">`) + `<ul><li>newer</li><li>older</li></ul>`)
	assert.Equal(t, "typed,7,older", s.js(`[$("[name=id]").value, $("[name=run]").value, getSelection()]`))
	s.assertAsServed()
}

// The answer to a refused form has the submitted values, which later versions of the page lack.
func fieldsKeepTheirValues(t *testing.T, s *site) {
	s.open(`<form id="f"><input name="a" value="sent"><textarea name="b">sent</textarea><input type="checkbox" name="c" value="x" checked>
		<select name="d"><option>1</option><option selected>2</option></select><input type="hidden" id="e" name="e" value="old"></form>`)
	s.update(`<form id="f"><input name="a"><textarea name="b"></textarea><input type="checkbox" name="c" value="w"><input type="checkbox" name="c" value="x">
		<select name="d"><option>0</option><option>1</option><option>2</option></select><input type="hidden" id="e" name="e" value="new"></form>`)
	assert.Equal(t, "a=sent&b=sent&c=x&d=2&e=new", s.js(`new URLSearchParams(new FormData($("form")))`))
}

func svgIsPatched(t *testing.T, s *site) {
	const link = `<a id="point" href="#x"><circle r="%d"></circle></a>`
	s.open(`<svg viewBox="0 0 10 10"><path id="line" d="M0 0L1 1"></path>` + fmt.Sprintf(link, 1) + `</svg>`)
	s.js(`$("#point").focus()`)
	s.update(`<svg viewBox="0 0 20 10">` + fmt.Sprintf(link, 2) + `<rect width="3" height="3"></rect><path id="line" d="M0 0L5 5"></path></svg>`)
	assert.Equal(t, "point,20,3", s.js(`[document.activeElement.id, $("svg").viewBox.baseVal.width, $("rect").getBBox().width]`))
	s.assertAsServed()
}

func eightTabs(t *testing.T, s *site) {
	s.open("")
	tabs := []*browser.Tab{s.tab}
	for len(tabs) < 8 {
		tab := s.tab.NewTab(t)
		tab.Open(s.server.URL)
		tabs = append(tabs, tab)
	}
	assert.Equal(t, "http/1.1", s.js(`performance.getEntriesByType("navigation")[0].nextHopProtocol`))
	for range 2 {
		marker := s.set("")
		for _, tab := range tabs {
			tab.WaitFor(marker)
		}
	}
}

func failuresWarn(t *testing.T, s *site) {
	const unresponsive, expired = "The server is not responding.", "Your sign-in has expired."
	var redirected atomic.Bool
	otherOrigin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { redirected.Store(true) }))
	defer otherOrigin.Close()
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	s.open("content")
	check := func(warning string, recoverServer func()) {
		s.tab.WaitFor(warning + " This page is as of")
		assert.Equal(t, "true,true", s.js(`[$("main.stale")?.innerText.includes("content"), document.title.startsWith("Out of date")]`), warning)
		assert.Equal(t, strings.Contains(warning, "sign-in"), strings.Contains(s.tab.Text(), "Sign in again"), warning)
		recoverServer()
		s.tab.WaitForNo("This page is as of")
		assert.Equal(t, "null,version 1. · test", s.js(`[String($(".stale")), document.title]`), warning)
	}
	for _, c := range []struct {
		warning string
		handler http.HandlerFunc
	}{
		{unresponsive, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		{"The server answered with HTTP status 502.", answer(http.StatusBadGateway, "<h1>Bad Gateway</h1>")},
		{"The server answered with HTTP status 404.", http.NotFound},
		{"The server reports an error: the store is down.", answer(http.StatusServiceUnavailable, `<main id="content"><p role="alert"> the store is down. </p></main>`)},
		{expired, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Requested-With") == "" {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			}
			w.WriteHeader(http.StatusUnauthorized)
		}},
		{"Your sign-in has expired, or no longer has access.", answer(http.StatusForbidden, "no")},
		{expired, http.RedirectHandler(otherOrigin.URL, http.StatusFound).ServeHTTP},
		{expired, answer(http.StatusOK, "<main><form>Sign in</form></main>")},
	} {
		s.answerWith(c.handler)
		check(c.warning, func() { s.answerWith(nil) })
	}
	assert.False(t, redirected.Load())

	s.server.Close()
	check(unresponsive, func() {
		listener, err := net.Listen("tcp", s.server.Listener.Addr().String())
		require.NoError(t, err)
		s.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: webpage.Secure(s)}}
		s.server.Start()
	})
	s.update("more")
}

func subjectIsHeldBack(t *testing.T, s *site) {
	region := func(subject string) string {
		return fmt.Sprintf(`<section id="r" data-subject="%[1]s" data-changed="Now it is %[1]s."><p class="notice">diff of %[1]s</p><pre class="diff">%[2]s</pre>
			<form method="post" data-subject="%[1]s"><input type="hidden" name="commit" value="%[1]s"><input name="note">
			<button id="approve">Approve</button><input type="submit"><button id="off" disabled>Off</button></form></section>`, subject, strings.Repeat("line\n", 200))
	}
	const controls = `[$("[name=commit]").value, $("[name=note]").value, $("#approve").disabled, $("[type=submit]").disabled, $("#off").disabled,
		document.querySelectorAll(".outdated").length]`
	s.open(region("A"))
	s.tab.Type("[name=note]", "fine")
	s.js(`$("pre").scrollTop = 300`)
	for _, subject := range []string{"B", "C"} {
		s.update(region(subject))
		assert.Contains(t, s.tab.Text(), "diff of A")
		assert.Contains(t, s.tab.Text(), "Now it is "+subject)
		assert.Equal(t, "A,fine,true,true,true,1", s.js(controls))
	}
	s.update(region("A"))
	assert.Equal(t, "A,fine,false,false,true,0", s.js(controls), "it changed back")

	s.update(region("B"))
	s.update(region("C"))
	s.tab.Click(".outdated button")
	assert.Contains(t, s.tab.Text(), "diff of C")
	s.update(region("C") + "more")
	assert.Equal(t, "C,fine,false,false,true,0", s.js(controls))
	assert.Equal(t, "r,0", s.js(`[document.activeElement.id, $("pre").scrollTop]`), "the reader starts at the top of the new content")
	s.update(region("D"))
	assert.Equal(t, "C,fine,true,true,true,1", s.js(controls))
}

func keptElementStays(t *testing.T, s *site) {
	const kept = `<p class="notice" data-keep>refused</p>`
	const notices = `[...document.querySelectorAll("main p")].map((p) => p.textContent)`
	s.open(kept + `<p class="notice">one</p>`)
	s.update(`<p class="notice">two</p><p class="notice">three</p>`)
	assert.Equal(t, "refused,two,three", s.js(notices))
	s.update(kept)
	assert.Equal(t, "refused", s.js(notices), "it is not added again")
}

func doubleClickPostsOnce(t *testing.T, s *site) {
	// With the shorter delay, the second click lands on the page that the first one led to.
	for _, delay := range []string{"800ms", "0s"} {
		s.posts.Store(0)
		s.set(`<form method="post"><input name="method" value="x"><input type="hidden" name="delay" value="` + delay + `"><button>Approve</button></form>`)
		s.tab.Open(s.server.URL)
		s.tab.DoubleClick("button", 300*time.Millisecond)
		s.update("done")
		assert.EqualValues(t, 1, s.posts.Load(), delay)
	}

	s.set(`<form method="post"><input name="method"><input type="hidden" name="delay" value="800ms"></form>`)
	s.tab.Open(s.server.URL)
	s.js(`$("form").requestSubmit(), setTimeout(() => $("form").requestSubmit(), 200)`)
	s.update("done")
	assert.EqualValues(t, 2, s.posts.Load(), "one more, as with Enter pressed twice")
}
