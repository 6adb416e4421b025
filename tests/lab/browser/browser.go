// Package browser drives real Chromium from a test. It can reach nothing but loopback.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ScreenshotsVariable names a folder that keeps the screenshots. Without it they are deleted when the test ends.
const ScreenshotsVariable = "FLUXFLEET_SCREENSHOTS"

// stepTimeout bounds each step, and is generous for a busy machine.
const stepTimeout = 2 * time.Minute

// Tab is one page. Its methods end the test when they fail. A selector is CSS, or XPath if it begins with //.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// Start opens a tab of 1280 by 800 in a new browser, which ends with the test. The test fails if a script
// throws, or if the page breaks its own content security policy.
func Start(t testing.TB) *Tab {
	t.Helper()
	program, err := Install(t.Context())
	require.NoError(t, err)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	t.Cleanup(stopBrowser)
	return openTab(ctx, t)
}

// NewTab opens another tab in the same browser, which shares its connections and credentials. It is as Start describes,
// is visible at the same time as the others, and ends with t.
func (tab *Tab) NewTab(t testing.TB) *Tab {
	t.Helper()
	return openTab(tab.ctx, t)
}

func openTab(ctx context.Context, t testing.TB) *Tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the browser reported an error: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-drained
	})
	tab := &Tab{t, ctx}
	tab.Resize(1280, 800)
	return tab
}

// Run runs any action of chromedp, and returns its result.
func Run[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, stepTimeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(tab.t, err)
	return result
}

// Evaluate returns the value of a JavaScript expression.
func Evaluate[T any](tab *Tab, expression string) T {
	tab.t.Helper()
	return Run(tab, chromedp.Evaluate[T](expression))
}

// SpeedUp makes setTimeout and AbortSignal.timeout faster by a factor, in the pages that are opened from now on.
func (tab *Tab) SpeedUp(factor int) {
	tab.t.Helper()
	source := fmt.Sprintf(`{
		const later = setTimeout, timeout = AbortSignal.timeout.bind(AbortSignal);
		window.setTimeout = (run, ms, ...args) => later(run, ms / %[1]d, ...args);
		AbortSignal.timeout = (ms) => timeout(Math.ceil(ms / %[1]d));
	}`, factor)
	_, err := chromedp.Call(tab.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: source})
	require.NoError(tab.t, err)
}

// Open loads a page. A URL with a user and password signs in as a person at the browser's prompt would.
func (tab *Tab) Open(url string) {
	tab.t.Helper()
	Run(tab, chromedp.Navigate(url))
}

// SetHeader sends a header with every request from now on, replacing any that was set before.
func (tab *Tab) SetHeader(name, value string) {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: network.Headers{name: value}})
	require.NoError(tab.t, err)
}

// Click waits until an element is visible, and clicks it.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	Run(tab, chromedp.Click(selector))
}

// DoubleClick waits until an element is visible, and clicks twice at its position with a pause in between. As with a
// person's, the second click lands on whatever is there by then.
func (tab *Tab) DoubleClick(selector string, pause time.Duration) {
	tab.t.Helper()
	Run(tab, chromedp.WaitVisible(selector))
	Run(tab, chromedp.ScrollIntoView(selector))
	corners := Run(tab, chromedp.Dimensions(selector)).Content
	x, y := (corners[0]+corners[4])/2, (corners[1]+corners[5])/2
	Run(tab, chromedp.MouseClickXY(x, y))
	time.Sleep(pause)
	Run(tab, chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
}

// Type types into an element.
func (tab *Tab) Type(selector, text string) {
	tab.t.Helper()
	Run(tab, chromedp.SendKeys(selector, text))
}

// Text returns the page's visible text.
func (tab *Tab) Text() string {
	tab.t.Helper()
	return Run(tab, chromedp.Evaluate[string]("document.body.innerText"))
}

// WaitFor waits until the page, or one that it leads to, shows a text.
func (tab *Tab) WaitFor(text string) {
	tab.t.Helper()
	tab.waitForText(text, true)
}

// WaitForNo waits until the page no longer shows a text.
func (tab *Tab) WaitForNo(text string) {
	tab.t.Helper()
	tab.waitForText(text, false)
}

func (tab *Tab) waitForText(text string, present bool) {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, stepTimeout)
	defer cancel()
	for shown := ""; ; time.Sleep(50 * time.Millisecond) {
		require.NoError(tab.t, ctx.Err(), "waiting for %q (present: %t) in:\n%s", text, present, shown)
		now, err := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
		if err != nil {
			continue // it fails between pages
		}
		shown = now
		if strings.Contains(shown, text) == present {
			return
		}
	}
}

// Resize sets the size of the window's content.
func (tab *Tab) Resize(width, height int64) {
	tab.t.Helper()
	Run(tab, chromedp.EmulateViewport(width, height))
}

// Prefer asks for the theme "light" or "dark", as the system's setting would.
func (tab *Tab) Prefer(theme string) {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
	require.NoError(tab.t, err)
}

// Screenshot saves the whole page as NAME.png, and checks that it is no wider than the window.
func (tab *Tab) Screenshot(name string) {
	tab.t.Helper()
	dir := os.Getenv(ScreenshotsVariable)
	if dir == "" {
		dir = tab.t.TempDir()
	}
	require.NoError(tab.t, os.MkdirAll(dir, 0o755))
	require.NoError(tab.t, os.WriteFile(filepath.Join(dir, name+".png"), Run(tab, chromedp.FullScreenshot(100)), 0o644))
	assert.Zero(tab.t, Run(tab, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth")),
		"%s is wider than the window", name)
}
