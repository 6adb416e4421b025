package fluxclient

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/holdorder"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// holdState returns the state of the syncs' Kustomizations, and of any others that are on hold.
func (p *pass) holdState(held []unstructured.Unstructured) holdorder.Cluster {
	state := holdorder.Cluster{Live: map[string]holdorder.Kustomization{}, Wanted: p.want.Nested}
	add := func(r ref, o *fluxObject) {
		if r.Kind == fluxapi.Kustomization && o != nil {
			state.Live[r.String()] = p.holdStateOf(r, o)
		}
	}
	for _, sync := range p.want.Syncs {
		p.walk(sync, add)
	}
	for _, o := range held {
		r := ref{fluxapi.Kustomization, o.GetNamespace(), o.GetName()}
		add(r, p.getFlux(r))
	}
	return state
}

func (p *pass) holdStateOf(r ref, o *fluxObject) holdorder.Kustomization {
	syncName, source, revision := o.Labels[fluxapi.HeldLabel], r.resolve(o.Spec.SourceRef), p.revisionToApply(r, o)
	k := holdorder.Kustomization{
		IsHeld: syncName != "", IsSuspended: o.Spec.Suspend && (syncName == "" || o.IsSuspendedByOtherThan(fluxapi.HoldFieldManager)), IsRoot: p.belongsToSync(r),
		SyncIsReady: p.canLiftHold(syncName), SyncIsAwaited: p.want.Syncs[syncName].Awaited(),
		Owner: ownerOf(o.Labels), SourceOwner: ownerOf(p.getSource(source).Labels),
		Waits:   o.Spec.Wait != nil && *o.Spec.Wait,
		IsReady: o.Is(fluxstatus.Ready) && o.Status.LastAppliedRevision == revision,
	}
	// A source that is missing has no old revision to apply.
	live, _ := p.getIfAllowed(source)
	k.SourceIsReady = live == nil || p.checkArtifact(source) == nil
	hasTried := !o.Spec.Suspend && k.SourceIsReady && o.Status.LastAttemptedRevision == revision
	k.HasApplied = hasTried && (k.IsReady || o.HasReachedHealthChecks(revision))
	k.IsRefused = hasTried && failureOf(r, o).refused

	for _, child := range o.inventory() {
		k.Children = append(k.Children, child.String())
	}
	for _, dependency := range o.Spec.DependsOn {
		k.DependsOn = append(k.DependsOn, r.resolve(dependency).String())
	}
	k.HasWantedPins = o.HasPins(p.want.Nested[r.String()].Pins)
	return k
}

// ownerOf returns the name of the Kustomization that an object's labels say has applied it.
func ownerOf(labels map[string]string) string {
	return ref{fluxapi.Kustomization, labels[fluxapi.KustomizationNamespaceLabel], labels[fluxapi.KustomizationNameLabel]}.String()
}
