package browser

import (
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// AcceptAnyCertificate lets the tab open HTTPS servers that have self-signed certificates.
func (tab *Tab) AcceptAnyCertificate() {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	require.NoError(tab.t, err)
}

// ExpireCookies drops the browser's cookies, as it does when they expire. The page and its open connections stay.
func (tab *Tab) ExpireCookies() {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, network.ClearBrowserCookies, cdp.Empty{})
	require.NoError(tab.t, err)
}
