package webpage_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

func get(path, text string) *httptest.ResponseRecorder {
	source := fstest.MapFS{"page.html": {Data: []byte(`{{define "content"}}{{badge "bad" .Data}}{{diff .Data}}{{end}}`)}}
	page := webpage.MustParse[string](source, nil, "page.html")
	mux := http.NewServeMux()
	mux.HandleFunc("/style.css", webpage.Asset)
	mux.HandleFunc("/runs/1/pause", func(w http.ResponseWriter, r *http.Request) { webpage.Redirect(w, r, "/runs/1") })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		page.Write(w, r, http.StatusOK, webpage.Frame{Product: "fluxfleet", Title: text, User: text}, text)
	})
	response := httptest.NewRecorder()
	http.StripPrefix("/team/fleet", webpage.Secure(mux)).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/team/fleet"+path, nil))
	return response
}

func TestLinksWorkUnderAPrefix(t *testing.T) {
	assert.Contains(t, get("/", "").Body.String(), `href="./style.css"`)
	assert.Contains(t, get("/runs/a%2Fb", "").Body.String(), `href="./../style.css"`)
	assert.Equal(t, "./../../runs/1", get("/runs/1/pause", "").Header().Get("Location"))
	assert.Contains(t, get("/style.css", "").Header().Get("Content-Type"), "text/css")
}

func TestTextIsEscaped(t *testing.T) {
	response := get("/", "+ <script>\n  same")
	assert.NotContains(t, response.Body.String(), "<script>")
	assert.Contains(t, response.Body.String(), `<span class="added">+ &lt;script&gt;`)
	assert.Contains(t, response.Body.String(), `✕</span> + &lt;script&gt;`)
	assert.Contains(t, response.Header().Get("Content-Security-Policy"), "script-src 'self';")
}
