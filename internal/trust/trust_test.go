package trust

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The guards are called directly, so that a broken one still sends nothing.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	for _, host := range []string{"169.254.7.7", "[::ffff:169.254.7.7]", "[fe80::7]", "[fd00:ec2::7]"} {
		assert.ErrorIs(t, checkConnection("tcp", host+":80", nil), ErrLinkLocal, host)
		_, err := proxyFor(httptest.NewRequest(http.MethodGet, "http://"+host+"/index.yaml", nil))
		assert.ErrorIs(t, err, ErrLinkLocal, host)
	}
	assert.ErrorIs(t, CheckHost(t.Context(), "169.254.7.7"), ErrLinkLocal)
	assert.NoError(t, CheckHost(t.Context(), "10.0.0.7"))
	assert.NoError(t, checkConnection("tcp", "127.0.0.1:80", nil))
}
