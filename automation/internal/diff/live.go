package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Live compares a build with the objects in a cluster. It uses server-side dry runs, and writes nothing.
type Live struct {
	client dynamic.Interface
	mapper meta.RESTMapper
	mask   func(string) string
}

// NewLive returns a Live that passes each value through mask before showing it.
func NewLive(config *rest.Config, mask func(string) string) (*Live, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))
	return &Live{client: client, mapper: mapper, mask: mask}, nil
}

// get returns the live version of an object, and a client for its kind. The object is nil if it does not
// exist, or if its kind does not exist yet. If the kind is cluster-scoped, get clears o's namespace.
func (l *Live) get(ctx context.Context, o *Object) (dynamic.ResourceInterface, *Object, error) {
	kind := o.GroupVersionKind()
	mapping, err := l.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		o.SetNamespace("")
	}
	client := l.client.Resource(mapping.Resource).Namespace(o.GetNamespace())
	live, err := client.Get(ctx, o.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return client, nil, nil
	}
	return client, live, err
}

// Object returns the diff that a server-side apply of one object by a field manager would cause.
func (l *Live) Object(ctx context.Context, b Built, manager string) ([]string, error) {
	client, live, err := l.get(ctx, b.Object)
	switch {
	case err != nil:
		return nil, b.readError(err)
	case live == nil:
		return []string{"+ " + b.displayName()}, nil
	case isEncrypted(b.Object), b.By != nil && fluxSkipsUpdate(b.Object, live):
		return nil, nil
	}
	applied, err := client.Apply(ctx, b.GetName(), b.Object, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: []string{metav1.DryRunAll}})
	if isOutage(err) {
		return nil, b.readError(err)
	}
	if err != nil { // the error's text may quote a secret, so only its reason is shown
		return []string{fmt.Sprintf("! %s: the cluster refuses the change (%s)", b.displayName(), apierrors.ReasonForError(err))}, nil
	}
	return b.fields(b.displayName(), live.Object, applied.Object, l.mask), nil
}

// isOutage reports whether a request failed without the API server having accepted or rejected it.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err)
}

// readError reports a failed read. If the object's name contains a secret, it leaves out the cause's text,
// which would quote that name.
func (b Built) readError(err error) error {
	if b.maskedName != "" {
		return fmt.Errorf("cannot read %s (%s)", b.maskedName, cmp.Or(string(apierrors.ReasonForError(err)), "no answer"))
	}
	return fmt.Errorf("cannot read %s: %w", b.displayName(), err)
}

// fluxSkipsUpdate reports whether a policy on the desired or the live object keeps Flux from updating it.
func fluxSkipsUpdate(desired, live *Object) bool {
	if live.GetAnnotations()[fluxapi.ReconcilePolicy] == fluxapi.Disabled {
		return true
	}
	policy := strings.ToLower(cmp.Or(desired.GetAnnotations()[fluxapi.ApplyPolicy], desired.GetLabels()[fluxapi.ApplyPolicy]))
	return policy == "ifnotpresent" || policy == "ignore"
}

// Workloads returns the diff of every object in a build. It does not list deletions: see Deletions. The
// earlier builds are those that may have written the live objects. They show which fields hold secrets.
func (l *Live) Workloads(ctx context.Context, r Result, earlier ...Result) (lines []string, err error) {
	before := map[string]Built{}
	for _, result := range earlier {
		for _, b := range result.Objects {
			before[nameOf(b.Object)] = b.withSecretsOf(before[nameOf(b.Object)])
		}
	}
	for _, b := range r.Objects {
		was, wasBuilt := before[nameOf(b.Object)]
		b = b.withSecretsOf(was)
		b.Object = asApplied(b)
		b.hideOldValues = b.mayHoldSecrets && !wasBuilt
		changes, err := l.Object(ctx, b, "kustomize-controller")
		if err != nil {
			return nil, err
		}
		lines = append(lines, changes...)
	}
	return lines, nil
}

// asApplied returns a copy of an object with the labels and annotations that Flux adds.
func asApplied(b Built) *Object {
	o := b.DeepCopy()
	common := specOf(b.By).CommonMetadata
	owner := labels.Set{fluxapi.KustomizationNameLabel: b.By.GetName(), fluxapi.KustomizationNamespaceLabel: b.By.GetNamespace()}
	o.SetLabels(labels.Merge(labels.Merge(o.GetLabels(), common.Labels), owner))
	if len(common.Annotations) > 0 {
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), common.Annotations))
	}
	return o
}

// inventory returns the objects that a live Kustomization has applied, with only their kinds and names.
// It returns none for a nil Kustomization.
func inventory(k *Object) []*Object {
	if k == nil {
		return nil
	}
	var objects []*Object
	for _, ref := range fluxapi.InventoryOf(k.Object).Objects() {
		o := new(Object)
		o.SetGroupVersionKind(schema.GroupVersionKind{Group: ref.Group, Version: ref.Version, Kind: ref.Kind})
		o.SetNamespace(ref.Namespace)
		o.SetName(ref.Name)
		objects = append(objects, o)
	}
	return objects
}

// StoredVersions returns a failure for each CRD that drops a version in which the cluster may still
// store objects. The API server would reject that CRD.
func (l *Live) StoredVersions(ctx context.Context, objects []*Object) (failures []string, err error) {
	for _, crd := range objects {
		if crd.GetKind() != "CustomResourceDefinition" {
			continue
		}
		_, live, err := l.get(ctx, crd)
		if err != nil {
			return nil, Built{Object: crd}.readError(err)
		}
		if live == nil {
			continue
		}
		stored, _, _ := unstructured.NestedStringSlice(live.Object, "status", "storedVersions")
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		for _, version := range stored {
			if !slices.ContainsFunc(versions, func(v any) bool { return v.(map[string]any)["name"] == version }) {
				failures = append(failures, fmt.Sprintf("the new %s drops %s, which is among its storedVersions; run `flux migrate` on the cluster first", crd.GetName(), version))
			}
		}
	}
	return failures, nil
}
