package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/agent/webhook"
)

func verify(secret, body string, header http.Header) error {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	request.Header = header
	return webhook.Verify(request, secret)
}

func TestGitHubsPublishedExample(t *testing.T) {
	header := http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}
	assert.NoError(t, verify("It's a Secret to Everybody", "Hello, World!", header))
	assert.ErrorIs(t, verify("It's a Secret to Everybody", "Hello, World?", header), webhook.ErrUnsigned)
}

func TestAnOldGitLabSignatureIsRejected(t *testing.T) {
	signed := func(age time.Duration) http.Header {
		stamp := fmt.Sprint(time.Now().Add(-age).Unix())
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "7.%s.body", stamp)
		return http.Header{"Webhook-Id": {"7"}, "Webhook-Timestamp": {stamp}, "Webhook-Signature": {"v1,older v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
	}
	assert.NoError(t, verify("whsec_a2V5", "body", signed(time.Minute)))
	assert.ErrorIs(t, verify("whsec_a2V5", "body", signed(time.Hour)), webhook.ErrUnsigned)
	assert.ErrorIs(t, verify("whsec_a2V5", "other", signed(time.Minute)), webhook.ErrUnsigned)
}

func TestARequestWithoutASecretIsRejected(t *testing.T) {
	assert.ErrorIs(t, verify("", "", http.Header{}), webhook.ErrUnsigned)
	assert.ErrorIs(t, verify("secret", "", http.Header{}), webhook.ErrUnsigned)
}
