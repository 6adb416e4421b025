package portal

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	markup      = regexp.MustCompile(`<[^>]*>`)
	liveAddress = regexp.MustCompile(`data-live="\./([^"]*)"`)
	startButton = regexp.MustCompile(`id="do-start".*? formaction="\./([^"]*)" name="expect" value="([^"]*)"`)
)

// plainText returns the text of a page, with single spaces.
func plainText(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(page, " "))), " ")
}

// refreshed returns a page as its next refresh finds it.
func (s *site) refreshed(page string) string {
	s.t.Helper()
	return s.ask(200, manager, "GET", pagePath+html.UnescapeString(liveAddress.FindStringSubmatch(page)[1]), "")
}

// loaded opens a page, and refreshes it until none of its parts is being computed.
func (s *site) loaded(path string) string {
	s.t.Helper()
	page := s.ask(200, manager, "GET", pagePath+path, "")
	for deadline := time.Now().Add(time.Minute); strings.Contains(page, "muted working"); page = s.refreshed(page) {
		require.True(s.t, time.Now().Before(deadline), plainText(page))
		time.Sleep(20 * time.Millisecond)
	}
	return page
}

// start presses a plan's button with some options in its form, and returns the status and the text of the response.
func (s *site) start(page string, options url.Values) (int, string) {
	s.t.Helper()
	button := startButton.FindStringSubmatch(page)
	require.NotNil(s.t, button, "no button starts this plan: %s", plainText(page))
	options.Set("expect", button[2])
	response := s.send(manager, "POST", pagePath+html.UnescapeString(button[1]), options.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	defer response.Body.Close()
	var body strings.Builder
	require.NoError(s.t, response.Write(&body))
	return response.StatusCode, plainText(body.String())
}
