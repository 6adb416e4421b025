package fluxclient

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
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const changedByHand = "was changed by hand; a rollout restores it"

// checkValues finds a ConfigMap or Secret with a sync's values that is missing, or was changed by hand.
//
// The values token in the Kustomizations consists of those objects' resource versions as they were written. A
// new annotation also changes a resource version. So an object with another version counts as changed only if
// another field manager has set a key, or a key is missing.
func (p *pass) checkValues(name string, sync gitops.Sync) *finding {
	token := p.valuesToken(sync)
	presentKeys := map[string]bool{}
	var modified []ref
	for _, r := range valuesObjects(name, sync) {
		live, err := p.client.resourceFor(r).Get(p.ctx, r.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return p.drift(r, isMissing)
		}
		if err != nil {
			p.recordError(err)
			return nil
		}
		data, _, _ := unstructured.NestedStringMap(live.Object, "data")
		for key := range data {
			presentKeys[key] = true
		}
		isAsWritten := slices.Contains(strings.Split(token, "-"), "v"+live.GetResourceVersion())
		if token == "" || isAsWritten {
			continue
		}
		if slices.ContainsFunc(live.GetManagedFields(), isForeignDataManager) {
			return p.drift(r, changedByHand)
		}
		modified = append(modified, r)
	}

	lacksKey := slices.ContainsFunc(valuesKeys(sync), func(key string) bool { return !presentKeys[key] })
	if lacksKey && len(modified) > 0 {
		return p.drift(modified[0], changedByHand)
	}
	return nil
}

// valuesToken returns the values token in a sync's Kustomizations, or "" if none has one.
func (p *pass) valuesToken(sync gitops.Sync) string {
	token := ""
	for _, k := range sync.Kustomizations {
		if o := p.getFlux(kustomizationOf(sync, k)); o != nil {
			token = cmp.Or(token, o.Spec.PostBuild.Substitute[fluxapi.ValuesTokenVariable])
		}
	}
	return token
}

// isForeignDataManager reports whether an entry shows that someone other than fluxfleet has set an object's data.
func isForeignDataManager(entry metav1.ManagedFieldsEntry) bool {
	isOurs := entry.Manager == fluxapi.FluxFieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
	if isOurs || entry.FieldsV1 == nil {
		return false
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields)
	return err == nil && fields["f:data"] != nil
}

// valuesObjects returns the objects that a sync's values are written to.
func valuesObjects(name string, sync gitops.Sync) []ref {
	var objects []ref
	if len(sync.Values)+len(sync.Secrets) > 0 {
		objects = append(objects,
			ref{"ConfigMap", sync.Namespace, fluxapi.ValuesConfigMap(name)},
			ref{"Secret", sync.Namespace, fluxapi.ValuesSecret(name)})
	}
	if len(sync.HelmValues) > 0 {
		objects = append(objects, ref{"Secret", sync.Namespace, fluxapi.HelmValuesSecret(name)})
	}
	return objects
}

// valuesKeys returns the keys that a sync's values are written under.
func valuesKeys(sync gitops.Sync) []string {
	names := slices.Collect(maps.Keys(sync.Values))
	names = slices.AppendSeq(names, maps.Keys(sync.Secrets))
	var keys []string
	for _, name := range names {
		keys = append(keys, name, name+fluxapi.JSONSuffix)
	}
	if len(names) > 0 {
		keys = append(keys, fluxapi.ClusterNameVariable)
	}
	if len(sync.HelmValues) > 0 {
		keys = append(keys, fluxapi.HelmValuesKey)
	}
	return keys
}
