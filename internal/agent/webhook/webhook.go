// Package webhook verifies that a webhook request comes from the Git host.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxBodySize is GitHub's limit on a payload. A body is hashed as it arrives, and is never held in memory.
	MaxBodySize  = 25 << 20
	maxClockSkew = 5 * time.Minute
)

// ErrUnsigned means that a request does not prove that its sender knows the secret.
var ErrUnsigned = errors.New("the signature or secret is missing or wrong; configure the Git host with the agent's --webhook-secret")

// Verify accepts GitHub's signature, GitLab's signature or token, and the Basic password that Azure DevOps sends
// because it cannot sign. Any error other than ErrUnsigned comes from reading the body.
func Verify(r *http.Request, secret string) error {
	switch {
	case secret == "":
		return ErrUnsigned
	case r.Header.Get("X-Hub-Signature-256") != "":
		return verifyGitHubSignature(r, secret)
	case r.Header.Get("Webhook-Signature") != "" && strings.HasPrefix(secret, "whsec_"):
		return verifyGitLabSignature(r, secret)
	default:
		_, password, _ := r.BasicAuth()
		return requireMatch(secret, r.Header.Get("X-Gitlab-Token"), password)
	}
}

func verifyGitHubSignature(r *http.Request, secret string) error {
	sum, err := sign([]byte(secret), r.Body)
	if err != nil {
		return err
	}
	return requireMatch("sha256="+hex.EncodeToString(sum), r.Header.Get("X-Hub-Signature-256"))
}

func verifyGitLabSignature(r *http.Request, secret string) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil {
		return ErrUnsigned
	}
	timestamp := r.Header.Get("Webhook-Timestamp")
	seconds, _ := strconv.ParseInt(timestamp, 10, 64) // a malformed timestamp fails the next check
	if time.Since(time.Unix(seconds, 0)).Abs() > maxClockSkew {
		return ErrUnsigned
	}
	prefix := strings.NewReader(r.Header.Get("Webhook-Id") + "." + timestamp + ".")
	sum, err := sign(key, io.MultiReader(prefix, r.Body))
	if err != nil {
		return err
	}
	return requireMatch("v1,"+base64.StdEncoding.EncodeToString(sum), strings.Fields(r.Header.Get("Webhook-Signature"))...)
}

func sign(key []byte, body io.Reader) ([]byte, error) {
	mac := hmac.New(sha256.New, key)
	_, err := io.Copy(mac, body)
	return mac.Sum(nil), err
}

// requireMatch returns ErrUnsigned unless one of the given values equals want. It compares in constant time.
func requireMatch(want string, given ...string) error {
	for _, text := range given {
		if hmac.Equal([]byte(want), []byte(text)) {
			return nil
		}
	}
	return ErrUnsigned
}
