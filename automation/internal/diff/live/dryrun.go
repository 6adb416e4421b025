package live

import (
	"context"
	"errors"

	"github.com/fluxcd/pkg/ssa"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/managedfields"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Options say how an object is applied.
type Options struct {
	// Manager is the field manager. Under kustomize-controller's, the object's policies apply.
	Manager string
	// Force and Ignore are those of the object's Kustomization.
	Force  bool
	Ignore []jsondiff.IgnoreRule
	// As is the service account to act as. If it is zero, this account is used.
	As object.Ref
}

// Outcome is what applying an object would do.
type Outcome struct {
	// Action is empty if the object would stay as it is. If the apply is refused, it is what was attempted.
	Action change.Action
	// Live is the object as it is, or nil.
	Live *object.Manifest
	// Before and After are the two sides of an update, without the fields that Flux ignores.
	Before, After map[string]any
	// Refusal is set if the dry run did not succeed.
	Refusal *Refusal
	// KeepsKubectlFields says that After still has fields which kubectl has set, and which Flux may remove.
	KeepsKubectlFields bool
}

// DryRun returns what applying a normalized object would do. It asks the API server, unless Prepare has been called
// and the answer is certain.
func (c *Cluster) DryRun(ctx context.Context, desired *object.Manifest, options Options) (Outcome, error) {
	live, err := c.Get(ctx, desired)
	failed, isServers := errors.AsType[serverError](err)
	switch {
	case errors.Is(err, object.ErrAbsent):
		return c.askServer(ctx, desired, nil, options)
	case errors.Is(err, object.ErrUnreadable):
		return Outcome{Action: change.Update, Refusal: &Refusal{Reason: NotPermitted}}, nil
	case isServers:
		return Outcome{Action: change.Update, Refusal: failed.refusal()}, nil
	case err != nil:
		return Outcome{}, err
	case c.skipsDryRun(ctx, desired, live, options):
		return Outcome{Live: live}, nil
	default:
		return c.askServer(ctx, desired, live, options)
	}
}

// dryRunOf returns the action of an object's dry run.
func dryRunOf(o *object.Manifest) string { return "make a dry run of a " + o.GetKind() }

// askServer makes a dry run through the library with which Flux applies. live is nil for a new object.
func (c *Cluster) askServer(ctx context.Context, desired, live *object.Manifest, options Options) (Outcome, error) {
	outcome := Outcome{Action: change.Create}
	if live != nil {
		outcome = Outcome{Action: change.Update, Live: live}
	}
	diffOptions := ssa.DiffOptions{Force: options.Force, DriftIgnoreRules: options.Ignore}
	if options.Manager == fluxapi.KustomizeFieldManager {
		diffOptions.Exclusions = object.Excluded
		diffOptions.IfNotPresentSelector = object.OnlyCreated
		diffOptions.ForceSelector = object.Forced
	}

	api := &dryRunClient{cluster: c, live: outcome.Live, options: options}
	manager := ssa.NewResourceManager(api, nil, ssa.Owner{Field: options.Manager, Group: fluxapi.KustomizeGroup})
	entry, before, after, err := manager.Diff(ctx, desired.DeepCopy(), diffOptions)
	if _, isRefused := errors.AsType[*ssaerrors.DryRunErr](err); err != nil && !isRefused {
		outcome.Refusal = &Refusal{Reason: Invalid, Message: "the ignore rules of its Kustomization cannot be applied: " + err.Error()}
		return outcome, nil
	}
	outcome.KeepsKubectlFields = api.keepsKubectlFields
	switch {
	case err == nil && api.err != nil && outcome.Live != nil:
		// Flux deletes the object after any refusal that could be about an immutable field.
		outcome.Action = change.Recreate
		outcome.Refusal, err = c.probeCreation(ctx, desired, desired.GetNamespace())
	case api.err != nil:
		outcome.Refusal, err = c.explain(ctx, desired, api.err, options)
	case entry.Action == ssa.ConfiguredAction:
		outcome.Before = before.Object
		outcome.After = after.Object
	case entry.Action != ssa.CreatedAction:
		outcome.Action = ""
	}
	return outcome, err
}

// dryRunClient gives Flux's library the two methods that its Diff calls.
type dryRunClient struct {
	client.Client
	cluster *Cluster
	live    *object.Manifest
	options Options
	// err is the result of the dry run.
	err                error
	keepsKubectlFields bool
}

func (d *dryRunClient) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if d.live == nil {
		return object.ErrAbsent
	}
	d.live.DeepCopyInto(into.(*object.Manifest))
	return nil
}

func (d *dryRunClient) Patch(ctx context.Context, o client.Object, _ client.Patch, _ ...client.PatchOption) error {
	desired := o.(*object.Manifest)
	var applied *object.Manifest
	applied, d.err = d.apply(ctx, desired)
	if d.err == nil {
		desired.Object = applied.Object
	}
	return d.err
}

func (d *dryRunClient) apply(ctx context.Context, desired *object.Manifest) (*object.Manifest, error) {
	r, err := d.cluster.resourceOf(ctx, desired.GroupVersionKind())
	switch {
	case err != nil:
		return nil, err
	case r == nil || r.groupVersionKind() != desired.GroupVersionKind():
		return nil, errUnknownKind
	case r.isNamespaced && desired.GetNamespace() == "":
		return nil, errNoNamespace
	case !isAddressable(r.scoped(desired.GetNamespace()), desired.GetName()):
		return nil, apierrors.NewBadRequest("its name or its namespace is empty, or contains a / or a %")
	}
	api, err := d.cluster.clientFor(ctx, d.options.As)
	if err != nil {
		return nil, err
	}
	options := metav1.ApplyOptions{FieldManager: d.options.Manager, Force: true, DryRun: []string{metav1.DryRunAll}}
	resource := api.Resource(r.GroupVersionResource).Namespace(r.scoped(desired.GetNamespace()))
	applied, err := attempt(&d.cluster.overload, dryRunOf(desired), func() (*object.Manifest, error) {
		return resource.Apply(ctx, desired.GetName(), desired, options)
	})
	if err != nil || d.live == nil || d.options.Manager != fluxapi.KustomizeFieldManager || object.Has(desired, object.Merged) || object.Has(d.live, object.Merged) {
		return applied, err
	}
	cleaned, err := d.cluster.withoutKubectlFields(ctx, resource, applied)
	if err != nil {
		d.keepsKubectlFields = true
		return applied, nil //nolint:nilerr // the outcome says that this is not predicted
	}
	return cleaned, nil
}

// withoutKubectlFields takes the result of a dry run, and removes the fields that only kubectl owns. A second dry run
// then gives those of them that have defaults their values again.
func (c *Cluster) withoutKubectlFields(ctx context.Context, api dynamic.ResourceInterface, applied *object.Manifest) (*object.Manifest, error) {
	stripped := managedfields.WithoutKubectl(applied)
	if stripped == applied {
		return applied, nil
	}
	return attempt(&c.overload, dryRunOf(applied), func() (*object.Manifest, error) {
		return api.Update(ctx, stripped, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	})
}
