package live

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// Reason is why a dry run did not succeed.
type Reason int

// The reasons.
const (
	// Invalid means that the object breaks the rules of its kind.
	Invalid Reason = iota
	// Denied means that an admission policy, a quota or the permissions of the account that was impersonated forbid it.
	Denied
	// UnknownKind means that the API server does not serve its kind in that version.
	UnknownKind
	// UnknownNamespace means that its namespace does not exist, and that it seems valid otherwise.
	UnknownNamespace
	// NoNamespace means that it names no namespace, and needs one.
	NoNamespace
	// NotPermitted means that this account may not make the dry run.
	NotPermitted
	// NoVerdict means that a webhook did not answer, or does not support dry runs.
	NoVerdict
	// ServerError means that the API server failed.
	ServerError
	// Overloaded means that the API server kept answering 429. Cluster.Abandoned then lists the request.
	Overloaded
)

// Refusal is the API server's answer to a dry run that did not succeed.
type Refusal struct {
	Reason Reason
	// Field is the path of the first field that the message names, if it names one.
	Field string
	// Message is the server's. It may quote secrets.
	Message string
}

// The API server gives these answers no reason of their own, so they are recognised by their text.
var (
	// A manifest that does not fit its kind's schema is an internal error.
	schemaMismatch = regexp.MustCompile(`^failed to create (typed patch object|manager for existing fields)[^:]*(\(.*?\))?: (errors:\s*)?(?s)(.*)`)
	admission      = regexp.MustCompile(`admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request`)
	brokenWebhook  = regexp.MustCompile(`failed calling webhook|does not support dry run|conversion webhook`)
	// longValue matches the dump of a whole structure in a message.
	longValue = regexp.MustCompile(`(?s)^(Invalid value): .{200,}(: [^:]*)$`)
)

// explain classifies the error of a dry run. It returns an error if the API server did not answer.
func (c *Cluster) explain(ctx context.Context, desired *object.Manifest, err error, options Options) (*Refusal, error) {
	var answer apierrors.APIStatus
	failed, isServers := errors.AsType[serverError](err)
	switch {
	case isServers:
		return failed.refusal(), nil
	case errors.Is(err, errUnknownKind):
		return &Refusal{Reason: UnknownKind, Field: "kind"}, nil
	case errors.Is(err, errNoNamespace):
		return &Refusal{Reason: NoNamespace, Field: "metadata"}, nil
	case errors.Is(err, errCannotImpersonate):
		return &Refusal{Reason: NotPermitted}, nil
	case !errors.As(err, &answer):
		return nil, classify(err, dryRunOf(desired))
	}

	status := answer.Status()
	isMissingNamespace := apierrors.IsNotFound(err) && status.Details != nil && status.Details.Kind == "namespaces"
	mismatch := schemaMismatch.FindStringSubmatch(status.Message)
	switch {
	case brokenWebhook.MatchString(status.Message):
		return &Refusal{Reason: NoVerdict, Message: status.Message}, nil
	case mismatch != nil:
		detail := strings.Join(strings.Fields(mismatch[len(mismatch)-1]), " ")
		field, _, _ := strings.Cut(detail, ": ")
		return &Refusal{Reason: Invalid, Field: field, Message: strings.TrimPrefix(detail, ".")}, nil
	case isMissingNamespace:
		refusal, err := c.probeCreation(ctx, desired, metav1.NamespaceDefault)
		if refusal == nil {
			refusal = &Refusal{Reason: UnknownNamespace, Field: "metadata.namespace"}
		}
		return refusal, err
	case admission.MatchString(status.Message), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, "NamespaceTerminating"):
		return &Refusal{Reason: Denied, Message: status.Message}, nil
	case apierrors.IsForbidden(err):
		return c.explainForbidden(ctx, desired, status, options)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), status.Code == http.StatusRequestEntityTooLarge:
		return invalid(status), nil
	default:
		return serverError{"make a dry run", status.Code, status.Reason}.refusal(), nil
	}
}

func (c *Cluster) explainForbidden(ctx context.Context, desired *object.Manifest, status metav1.Status, options Options) (*Refusal, error) {
	refusal := &Refusal{Reason: Denied, Message: status.Message}
	r, err := c.resourceOf(ctx, desired.GroupVersionKind())
	if options.As.Name != "" || r == nil {
		return refusal, err
	}
	for _, verb := range []string{"patch", "create"} {
		isAllowed, err := c.may(ctx, verb, r.GroupVersionResource, desired.GetNamespace())
		if err != nil || !isAllowed {
			return &Refusal{Reason: NotPermitted}, err
		}
	}
	return refusal, nil
}

func invalid(status metav1.Status) *Refusal {
	if status.Details == nil || len(status.Details.Causes) == 0 {
		return &Refusal{Reason: Invalid, Message: status.Message}
	}
	var causes []string
	for _, cause := range status.Details.Causes {
		causes = append(causes, strings.TrimPrefix(cause.Field+": ", ": ")+longValue.ReplaceAllString(cause.Message, "$1$2"))
	}
	return &Refusal{Reason: Invalid, Field: status.Details.Causes[0].Field, Message: strings.Join(causes, "; ")}
}

// probeCreation returns a refusal if an object would be invalid as a new one in a namespace. The API server
// validates an object before it notices that one of that name exists.
func (c *Cluster) probeCreation(ctx context.Context, desired *object.Manifest, namespace string) (*Refusal, error) {
	r, err := c.resourceOf(ctx, desired.GroupVersionKind())
	if r == nil {
		return nil, err
	}
	namespace = r.scoped(namespace)
	probe := desired.DeepCopy()
	probe.SetNamespace(namespace)
	_, err = attempt(&c.overload, dryRunOf(desired), func() (*object.Manifest, error) {
		return c.client.Resource(r.GroupVersionResource).Namespace(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	})
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) || apierrors.IsTooManyRequests(err) {
		return nil, classify(err, dryRunOf(desired))
	}
	// The object that is replaced may hold the address or the port that a Service asks for.
	status := answer.Status()
	if !apierrors.IsInvalid(err) || admission.MatchString(status.Message) || strings.Contains(status.Message, "already allocated") {
		return nil, nil
	}
	return invalid(status), nil
}
