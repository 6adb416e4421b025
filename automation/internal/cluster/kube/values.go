package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// values finds an object of a sync's values that is gone, or is no longer as it was written. The token in
// the kustomizations is made of those objects' resource versions, which a new annotation moves too. So
// an object with another version counts as changed only if someone else has set or removed a key.
func (in *inspection) values(name string, sync gitops.Sync) *finding {
	var objects []ref
	if len(sync.Values)+len(sync.Secrets) > 0 {
		objects = []ref{{"ConfigMap", sync.Namespace, name + "-values"}, {"Secret", sync.Namespace, name + "-secrets"}}
	}
	if len(sync.HelmValues) > 0 {
		objects = append(objects, ref{"Secret", sync.Namespace, name + "-helm-values"})
	}
	token := ""
	for _, k := range sync.Kustomizations {
		if o := in.flux(ref{"Kustomization", sync.Namespace, k.ObjectName}); o != nil {
			token = cmp.Or(token, o.Spec.PostBuild.Substitute["fluxfleet_values"])
		}
	}
	keys := map[string]bool{}
	var touched []ref
	for _, r := range objects {
		resource, _ := resourceOf(r.Kind)
		live, err := in.client.Resource(resource).Namespace(r.Namespace).Get(in.ctx, r.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return in.missing(r)
		} else if err != nil {
			in.err = cmp.Or(in.err, err)
			return nil
		}
		data, _, _ := unstructured.NestedStringMap(live.Object, "data")
		for key := range data {
			keys[key] = true
		}
		if token == "" || slices.Contains(strings.Split(token, "-"), "v"+live.GetResourceVersion()) {
			continue
		}
		if hasForeignData(live) {
			return in.changedByHand(r)
		}
		touched = append(touched, r)
	}
	for _, key := range keysOf(sync) {
		if !keys[key] && len(touched) > 0 {
			return in.changedByHand(touched[0])
		}
	}
	return nil
}

func (in *inspection) changedByHand(r ref) *finding {
	in.damaged = true
	return &finding{trail: []ref{r}, trouble: "was changed by hand; a rollout puts it back", final: true}
}

// hasForeignData reports whether a field manager other than ours has set an object's data.
func hasForeignData(o *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		var fields map[string]json.RawMessage
		isOurs := entry.Manager == "flux" && entry.Operation == metav1.ManagedFieldsOperationApply
		return !isOurs && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields["f:data"] != nil
	})
}

// keysOf returns the keys that a sync's values are written under.
func keysOf(sync gitops.Sync) (keys []string) {
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(sync.Values)), maps.Keys(sync.Secrets)) {
		keys = append(keys, name, name+"_json")
	}
	if len(keys) > 0 {
		keys = append(keys, "cluster_name")
	}
	if len(sync.HelmValues) > 0 {
		keys = append(keys, "values.yaml")
	}
	return keys
}
