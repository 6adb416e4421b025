package input

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// shortestUnquotedSecret keeps a secret such as "git" from being hidden, and so given away, in a message's own words.
const shortestUnquotedSecret = 8

// Hide replaces a secret in one of our own messages. It ignores letter case, which ARNs and IDs lose when they are normalised.
func Hide(message, secret string) string {
	message = strings.ReplaceAll(message, strconv.Quote(secret), redact.Masked)
	secret = strings.ToValidUTF8(strings.TrimSpace(secret), "")
	if len(secret) < shortestUnquotedSecret {
		return message
	}
	return regexp.MustCompile("(?i)"+regexp.QuoteMeta(secret)).ReplaceAllLiteralString(message, redact.Masked)
}

// ConcealedError is an error whose message has had its secrets removed.
type ConcealedError struct {
	// Cause may quote them.
	Cause   error
	message string
}

func (e *ConcealedError) Error() string { return e.message }

// Conceal returns an error that quotes none of the secret inputs. The inputs must have resolved to the texts, so call
// it from an apply. Pulumi itself hides only the secrets in a stack's config.
func Conceal(err error, inputs pulumi.StringArray, texts []string) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	for i, in := range inputs {
		if pulumi.IsSecret(in.ToStringOutput()) {
			message = Hide(message, texts[i])
		}
	}
	if message == err.Error() {
		return err
	}
	return &ConcealedError{Cause: err, message: message}
}
