package predict

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// A dry run is made against the cluster as it is, and the rollout may itself bring what an object lacks there. So a
// refusal is a failure only if nothing in the same change could cure it.

// arrivals is what the same change brings to the cluster.
type arrivals struct {
	// names holds all objects that Flux or Helm apply.
	names map[string]bool
	// created holds those that are new.
	created map[object.Ref]bool
	// schemas holds the kinds whose CRD is among those, and whether it changes.
	schemas map[schema.GroupKind]bool
	// served holds each version of a kind that those CRDs serve.
	served map[schema.GroupVersionKind]bool
	// mayCreateAnything says that a part of the change is not known, or that it asks an operator for something.
	mayCreateAnything bool
	// startsPrograms says that a workload changes. It may be an operator that installs its own CRDs.
	startsPrograms bool
	// mayUpgradeFlux says that Flux itself may be installed through a part of the change, as with the Flux Operator.
	mayUpgradeFlux bool
	// changesPolicy says that what the cluster admits, or permits Flux to do, may change.
	changesPolicy bool
}

var (
	workloadKinds = []string{"DaemonSet", "Deployment", "Job", "Pod", "StatefulSet"}
	policyKinds   = []string{
		"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount",
		"LimitRange", "Namespace", "PriorityClass", "ResourceQuota", "RuntimeClass", "StorageClass",
		"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	}
)

func isFlux(group string) bool { return strings.HasSuffix(group, ".fluxcd.io") }

func (p *predictor) arrivals() arrivals {
	all := arrivals{
		names: map[string]bool{}, created: map[object.Ref]bool{}, schemas: map[schema.GroupKind]bool{}, served: map[schema.GroupVersionKind]bool{},
		mayCreateAnything: !p.Built.IsComplete || p.HasExtra,
	}
	for _, o := range p.Installs {
		all.add(o, object.IsCRD(o))
		all.created[object.RefOf(o)] = len(p.Earlier) == 0
	}
	for _, o := range p.Built.Managed {
		isNew := !slices.ContainsFunc(p.baseline().Managed, func(old *object.Manifest) bool { return object.RefOf(old) == object.RefOf(o) })
		all.add(o, isNew && slices.Contains(policyKinds, o.GetKind()))
		all.created[object.RefOf(o)] = isNew
	}
	if p.mayLackSomething() {
		for _, o := range p.unchanged {
			all.add(o, false)
		}
	}
	changing := map[string]bool{}
	for _, a := range p.applies {
		// An object that the cluster refuses cannot be what cures its own refusal, or that of its like.
		changing[object.NameOf(a.Manifest)] = a.differs
		all.created[object.RefOf(a.Manifest)] = a.outcome.Action == change.Create
		all.add(a.Manifest, a.differs && (a.outcome.Refusal == nil || object.IsCRD(a.Manifest)))
	}
	for _, release := range p.releases {
		changes := release.Chart != nil || len(release.Changes) > 0 || changing[object.NameOf(release.Release.Manifest)]
		for _, o := range release.Objects {
			all.add(o, changes)
		}
		if changes && (!release.IsRendered && !release.IsCertain || len(release.Unpredicted) > 0) {
			all.mayCreateAnything = true
		}
	}
	for _, d := range p.result.Deletions {
		all.changesPolicy = all.changesPolicy || slices.Contains(policyKinds, d.Kind) || !object.IsBuiltIn(d.group) && !isFlux(d.group)
	}
	return all
}

func (all *arrivals) add(o *object.Manifest, changes bool) {
	all.names[object.NameOf(o)] = true
	if object.IsCRD(o) {
		crd := object.CRDSpecOf(o)
		kind := schema.GroupKind{Group: crd.Group, Kind: crd.Kind}
		all.schemas[kind] = all.schemas[kind] || changes
		for _, version := range crd.Served {
			all.served[kind.WithVersion(version)] = true
		}
	}
	if !changes {
		return
	}
	group := o.GroupVersionKind().Group
	all.mayCreateAnything = all.mayCreateAnything || !object.IsBuiltIn(group) && !isFlux(group)
	all.startsPrograms = all.startsPrograms || slices.Contains(workloadKinds, o.GetKind())
	all.changesPolicy = all.changesPolicy || slices.Contains(policyKinds, o.GetKind())
	installsSomething := o.GetKind() == "FluxInstance" || object.Is(o, fluxapi.HelmRelease, fluxapi.GitRepository, fluxapi.OCIRepository)
	all.mayUpgradeFlux = all.mayUpgradeFlux || installsSomething && strings.Contains(o.GetName(), "flux")
}

// mayGetSchema reports whether the change may install or upgrade the CRD of a kind.
func (all arrivals) mayGetSchema(kind schema.GroupKind) bool {
	changes, isInBuild := all.schemas[kind]
	switch {
	case object.IsBuiltIn(kind.Group):
		return false
	case isInBuild:
		return changes
	case isFlux(kind.Group):
		return all.mayUpgradeFlux
	default:
		return all.mayCreateAnything || all.startsPrograms
	}
}
