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
)

// Live compares with what runs. It asks the API server what an apply would do, and writes nothing.
type Live struct {
	client dynamic.Interface
	mapper meta.RESTMapper
	mask   func(string) string
}

// NewLive returns a Live whose values are shown as mask makes them.
func NewLive(config *rest.Config, mask func(string) string) (*Live, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	return &Live{client, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds)), mask}, err
}

// get returns no object for one that does not exist, or whose kind does not yet.
func (l *Live) get(ctx context.Context, o *Object) (dynamic.ResourceInterface, *Object, error) {
	kind := o.GroupVersionKind()
	mapping, err := l.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return nil, nil, nil
	} else if err != nil {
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

// Object compares one object, as a field manager would apply it.
func (l *Live) Object(ctx context.Context, b Built, manager string) ([]string, error) {
	client, live, err := l.get(ctx, b.Object)
	switch {
	case err != nil:
		return nil, b.errUnread(err)
	case live == nil:
		return []string{"+ " + b.name()}, nil
	case b.Object.Object["sops"] != nil, b.By != nil && (live.GetAnnotations()[owner+"reconcile"] == "disabled" || isLeftAlone(b.Object)):
		return nil, nil
	}
	applied, err := client.Apply(ctx, b.GetName(), b.Object, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: []string{metav1.DryRunAll}})
	if isOutage(err) {
		return nil, b.errUnread(err)
	}
	if err != nil { // its text may quote a secret
		return []string{fmt.Sprintf("! %s: the cluster refuses the change (%s)", b.name(), apierrors.ReasonForError(err))}, nil
	}
	return b.fields(b.name(), live.Object, applied.Object, l.mask), nil
}

// isOutage reports whether a request got no verdict from the API server.
func isOutage(err error) bool {
	var answer apierrors.APIStatus
	return err != nil && (!errors.As(err, &answer) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err))
}

// errUnread leaves the cause's text out where that would quote a secret name.
func (b Built) errUnread(err error) error {
	if b.shown != "" {
		return fmt.Errorf("cannot read %s (%s)", b.shown, cmp.Or(string(apierrors.ReasonForError(err)), "no answer"))
	}
	return fmt.Errorf("cannot read %s: %w", b.name(), err)
}

const owner = "kustomize.toolkit.fluxcd.io/"

func isLeftAlone(o *Object) bool {
	policy := strings.ToLower(cmp.Or(o.GetAnnotations()[owner+"ssa"], o.GetLabels()[owner+"ssa"]))
	return policy == "ifnotpresent" || policy == "ignore"
}

// Workloads compares all that a build holds. It lists no deletion. The earlier builds are those that may
// have written what runs, and say where secrets went.
func (l *Live) Workloads(ctx context.Context, r Result, earlier ...Result) (lines []string, err error) {
	before := map[string]Built{}
	for _, result := range earlier {
		for _, b := range result.Objects {
			before[nameOf(b.Object)] = b.hidingAlso(before[nameOf(b.Object)])
		}
	}
	for _, b := range r.Objects {
		was, wasBuilt := before[nameOf(b.Object)]
		b = b.hidingAlso(was)
		b.Object, b.isUnseen = asApplied(b), b.maySeeSecrets && !wasBuilt
		changes, err := l.Object(ctx, b, "kustomize-controller")
		if err != nil {
			return nil, err
		}
		lines = append(lines, changes...)
	}
	return lines, nil
}

// asApplied returns a copy with what Flux adds to the metadata.
func asApplied(b Built) *Object {
	o, common := b.DeepCopy(), specOf(b.By).CommonMetadata
	o.SetLabels(labels.Merge(labels.Merge(o.GetLabels(), common.Labels), labels.Set{owner + "name": b.By.GetName(), owner + "namespace": b.By.GetNamespace()}))
	if len(common.Annotations) > 0 {
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), common.Annotations))
	}
	return o
}

// inventory returns the objects that a live Kustomization has applied, with only their names.
func inventory(k *Object) (objects []*Object) {
	entries, _, _ := unstructured.NestedSlice(cmp.Or(k, new(Object)).Object, "status", "inventory", "entries")
	for _, entry := range entries {
		// An ID is namespace_name_group_kind, where a colon in the name is two underscores.
		id, _ := entry.(map[string]any)["id"].(string)
		version, _ := entry.(map[string]any)["v"].(string)
		if parts := strings.Split(id, "_"); len(parts) >= 4 {
			o, last := new(Object), len(parts)-1
			o.SetGroupVersionKind(schema.GroupVersionKind{Group: parts[last-1], Version: version, Kind: parts[last]})
			o.SetNamespace(parts[0])
			o.SetName(strings.ReplaceAll(strings.Join(parts[1:last-1], "_"), "__", ":"))
			objects = append(objects, o)
		}
	}
	return objects
}

// StoredVersions returns a failure for each CRD that drops a version in which the cluster may still
// store objects. The API server would refuse it.
func (l *Live) StoredVersions(ctx context.Context, objects []*Object) (failures []string, err error) {
	for _, crd := range objects {
		if crd.GetKind() != "CustomResourceDefinition" {
			continue
		}
		_, live, err := l.get(ctx, crd)
		if err != nil {
			return nil, Built{Object: crd}.errUnread(err)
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
