package arm

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// Credential returns the caller's identity, for Azure's other services.
func (c *Client) Credential() azcore.TokenCredential { return c.credential }

// Failure is why an operation failed. The cause is often deep in its details.
type Failure struct {
	Code, Message string
	Details       []Failure
}

// Error gives the innermost causes.
func (f *Failure) Error() string {
	if len(f.Details) == 0 {
		return f.Code + ": " + f.Message
	}
	causes := make([]string, len(f.Details))
	for i, detail := range f.Details {
		causes[i] = detail.Error()
	}
	return strings.Join(causes, "; ")
}

const (
	tryTimeout  = 2 * time.Minute
	longestWait = 10 * time.Minute
)

// patiently makes requests that can be repeated outlast throttling and a token that expires on the way.
func patiently(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{
		MaxRetries: 5, TryTimeout: tryTimeout, RetryDelay: 500 * time.Millisecond, MaxRetryDelay: longestWait,
		ShouldRetry: func(response *http.Response, err error) bool { return err != nil || isPassing(response.StatusCode) },
	})
}

// once leaves any repetition to the caller.
func once(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1, TryTimeout: tryTimeout})
}

// isPassing reports whether the same request may get another answer later.
func isPassing(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError
}

// retryAfter is zero unless ARM has said how long to wait.
func retryAfter(err error) time.Duration {
	refusal, answered := errors.AsType[*azcore.ResponseError](err)
	if !answered {
		return 0
	}
	seconds, _ := strconv.ParseUint(refusal.RawResponse.Header.Get("Retry-After"), 10, 16)
	return min(time.Duration(seconds)*time.Second, longestWait)
}

// read is Get with patience.
func read[T any](ctx context.Context, c *Client, id, version string) (result T, err error) {
	response, err := c.send(patiently(ctx), http.MethodGet, c.address(id, version), nil)
	if err == nil {
		defer response.Body.Close()
		err = runtime.UnmarshalAsJSON(response, &result)
	}
	return result, explainDeeply(err)
}

// operate sends a request that can be repeated, and waits for the operation that it starts.
func operate[T any](ctx context.Context, c *Client, method, id, version string, body any) (result T, err error) {
	ctx, cancel := context.WithTimeout(patiently(ctx), writeTimeout)
	defer cancel()
	response, err := c.send(ctx, method, c.address(id, version), body)
	if err != nil {
		return result, explainDeeply(err)
	}
	defer response.Body.Close()
	poller, err := runtime.NewPoller[T](response, c.inner.Pipeline(), nil)
	if err == nil {
		result, err = poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 2 * time.Second})
	}
	return result, explainDeeply(err)
}

// explainDeeply is explain, with the innermost causes as the message.
func explainDeeply(err error) error {
	if refusal, answered := errors.AsType[*azcore.ResponseError](err); answered {
		var body struct{ Error Failure }
		if runtime.UnmarshalAsJSON(refusal.RawResponse, &body) == nil && len(body.Error.Details) > 0 {
			return &Error{refusal.StatusCode, refusal.ErrorCode, body.Error.Error()}
		}
	}
	return explain(err)
}
