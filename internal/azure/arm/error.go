package arm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// ErrNotFound is matched when ARM has no such resource.
var ErrNotFound = errors.New("not found")

// Error is an error response from ARM.
type Error struct {
	Status        int
	Code, Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("ARM answered %d %s: %s", e.Status, e.Code, e.Message)
}

// Is makes a 404 match ErrNotFound.
func (e *Error) Is(target error) bool {
	return target == ErrNotFound && e.Status == http.StatusNotFound
}

// signInError marks a failure to get an access token. The SDK has no exported type that covers all of these.
type signInError struct{ cause error }

func (e *signInError) Error() string { return e.cause.Error() }

func (e *signInError) Unwrap() error { return e.cause }

// signInErrorCredential wraps a credential so that its failures are signInErrors.
type signInErrorCredential struct{ azcore.TokenCredential }

func (c signInErrorCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.TokenCredential.GetToken(ctx, options)
	if err != nil && !errors.Is(err, context.Canceled) {
		return token, &signInError{err}
	}
	return token, err
}

// Explain turns one of the SDK's multi-line errors into a single line. An error response becomes an *Error.
func Explain(err error) error {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		var body struct{ Error Error }
		_ = runtime.UnmarshalAsJSON(response.RawResponse, &body) // without a body, the status and code are still reported
		return &Error{response.StatusCode, response.ErrorCode, body.Error.Message}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("ARM did not answer in time")
	}
	if signIn, ok := errors.AsType[*signInError](err); ok {
		firstLine, _, _ := strings.Cut(signIn.Error(), "\n")
		return fmt.Errorf("cannot sign in to Azure (%s); run `az login`, or set the AZURE_* variables", strings.TrimRight(firstLine, ". "))
	}
	return err
}
