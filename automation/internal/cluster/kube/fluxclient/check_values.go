package fluxclient

import (
	"cmp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/syncvalues"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const changedByHand = "was changed by hand; a rollout restores it"

// checkValues finds a ConfigMap or Secret with a sync's values that is missing, or was changed by hand.
func (p *pass) checkValues(name string, sync gitops.Sync) *finding {
	token := p.valuesToken(sync)
	var objects []*unstructured.Unstructured
	for _, object := range syncvalues.Objects(name, sync, token) {
		live, err := p.getValues(refOf(object))
		if apierrors.IsNotFound(err) {
			return p.drift(refOf(object), isMissing)
		}
		if err != nil {
			p.recordError(err)
			return nil
		}
		objects = append(objects, live)
		p.ownValues = append(p.ownValues, refOf(object))
	}
	if changed := syncvalues.FindChanged(sync, token, objects); changed != nil {
		return p.drift(ref{changed.GetKind(), changed.GetNamespace(), changed.GetName()}, changedByHand)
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
