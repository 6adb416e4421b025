package arm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// ErrNotFound is matched when ARM has no such resource.
var ErrNotFound = errors.New("not found")

// Error is a refusal by ARM.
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

// explain turns the SDK's errors, which fill a screen, into one line.
func explain(err error) error {
	if refusal, answered := errors.AsType[*azcore.ResponseError](err); answered {
		var body struct{ Error Error }
		_ = runtime.UnmarshalAsJSON(refusal.RawResponse, &body) // the status and code remain
		return &Error{refusal.StatusCode, refusal.ErrorCode, body.Error.Message}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("ARM did not answer in time")
	case err != nil && strings.Contains(err.Error(), "Credential"):
		first, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("cannot sign in to Azure (%s); run `az login`, or set the AZURE_* variables", strings.TrimRight(first, ". "))
	}
	return err
}
