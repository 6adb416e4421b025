package live

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

var (
	errUnknownKind       = errors.New("unknown kind")
	errNoNamespace       = errors.New("no namespace")
	errCannotImpersonate = errors.New("this account may not impersonate")
)

// serverError is a failure of one request, as when a webhook is down. Other requests may still succeed.
type serverError struct {
	action string
	code   int32
	reason metav1.StatusReason
}

func (e serverError) Error() string {
	if e.code == http.StatusTooManyRequests {
		return fmt.Sprintf("cannot %s: the API server kept answering 429 Too Many Requests", e.action)
	}
	return fmt.Sprintf("cannot %s: the API server answered %d %s", e.action, e.code, e.reason)
}

func (e serverError) refusal() *Refusal {
	if e.code == http.StatusTooManyRequests {
		return &Refusal{Reason: Overloaded, Message: e.Error()}
	}
	return &Refusal{Reason: ServerError, Message: e.Error()}
}

// classify returns the error of a request without the server's text, which would quote a name that may contain a secret.
func classify(err error, action string) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return object.ErrAbsent
	case apierrors.IsForbidden(err):
		return object.ErrUnreadable
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return serverError{action, status.Status().Code, status.Status().Reason}
	}
	if failed, isURLError := errors.AsType[*url.Error](err); isURLError {
		err = failed.Err
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}

// maxAbandoned is the number of abandoned actions from which the whole server counts as overloaded.
const maxAbandoned = 5

// overload holds the actions, such as "read a Secret", that got a 429 in spite of all retries. They are not tried again,
// because a plan of thousands of objects would otherwise wait for each.
type overload struct {
	mu        sync.Mutex
	abandoned map[string]bool
}

func (o *overload) hasAbandoned(action string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.abandoned[action] || len(o.abandoned) >= maxAbandoned
}

func (o *overload) abandon(action string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.abandoned == nil {
		o.abandoned = map[string]bool{}
	}
	o.abandoned[action] = true
}

// attempt makes a request that the plan needs, unless its action has been abandoned.
func attempt[T any](o *overload, action string, request func() (T, error)) (result T, err error) {
	if o.hasAbandoned(action) {
		err = apierrors.NewTooManyRequests("", 0)
	} else {
		result, err = request()
	}
	if apierrors.IsTooManyRequests(err) {
		o.abandon(action)
	}
	return result, err
}

// Abandoned returns what could not be done because the API server kept answering 429, such as "read a Secret". A
// caller that has done without any answer must report these.
func (c *Cluster) Abandoned() []string {
	c.overload.mu.Lock()
	defer c.overload.mu.Unlock()
	return slices.Sorted(maps.Keys(c.overload.abandoned))
}
