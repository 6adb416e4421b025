package httpauth_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/httpauth"
)

func TestOnlyAPersonIsPromptedForAToken(t *testing.T) {
	nobody := httpauth.Identify(func(*http.Request) (httpauth.Identity, bool) { return httpauth.Identity{}, false })
	challengeFor := func(requestedWith string) string {
		request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("X-Requested-With", requestedWith)
		nobody.Require(httpauth.Viewer, http.NotFoundHandler()).ServeHTTP(response, request)
		assert.Equal(t, http.StatusUnauthorized, response.Code)
		return response.Header().Get("WWW-Authenticate")
	}
	assert.Contains(t, challengeFor(""), "Basic")
	assert.Empty(t, challengeFor("XMLHttpRequest"), "a page's own refresh must fail at once")
}
