package fluxclient

import (
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/workload"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// maxTreeObjects limits the size of a tree. Further objects are only counted.
const maxTreeObjects = 3000

// treeBuilder describes what a pass has read, as a tree.
type treeBuilder struct {
	pass *pass
	// listed holds the objects that the tree has. Inventories can form cycles.
	listed map[ref]bool
}

// tree returns a root for each sync, and one for the controllers.
func (p *pass) tree() []health.Object {
	b := treeBuilder{pass: p, listed: map[ref]bool{}}
	var roots []health.Object
	for _, name := range slices.Sorted(maps.Keys(p.want.Syncs)) {
		sync := p.want.Syncs[name]
		root := health.Object{Kind: "Sync", Name: name, State: health.ObjectReady}
		if f := p.checkValues(name, sync); f != nil {
			root.Add(b.node(f.path[0], f))
		}
		root.Add(b.source(sourceOf(sync), p.checkSource(sourceOf(sync), p.want.Revisions[name])))
		for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
			root.Add(b.applier(kustomizationOf(sync, sync.Kustomizations[key])))
		}
		roots = append(roots, root)
	}
	if len(p.want.Controllers) == 0 {
		return roots
	}
	controllers := health.Object{Kind: "Controllers", State: health.ObjectReady}
	for _, name := range p.want.Controllers {
		controllers.Add(b.workload(ref{"Deployment", p.want.Namespace, name}, workload.Rules{}))
	}
	return append(roots, controllers)
}

// node returns an object with its finding, which may be nil. Once a request has failed, no finding can be trusted.
func (b treeBuilder) node(r ref, f *finding) health.Object {
	b.listed[r] = true
	node := health.Object{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, State: health.ObjectReady}
	switch {
	case b.pass.err != nil:
		node.State = health.ObjectUnknown
		node.Problem = "could not be read"
	case f != nil && len(f.path) == 1:
		node.State = health.ObjectNotReady
		node.Problem = f.problem
		node.Detail = f.detail
	case f != nil: // the names of the objects below it go into the detail, because they may be secret
		node.State = health.ObjectNotReady
		node.Problem = "is not ready"
		node.Detail = strings.TrimSuffix(f.message()+": "+f.detail, ": ")
	}
	return node
}

func (b treeBuilder) source(r ref, f *finding) health.Object {
	node := b.node(r, f)
	if o := b.pass.peekFlux(r); o != nil && r.Kind != fluxapi.HelmRepository {
		node.Revision = health.HashOf(o.Status.Artifact.Revision)
	}
	return node
}

func (b treeBuilder) workload(r ref, rules workload.Rules) health.Object {
	live, isAllowed := b.pass.getIfAllowed(r)
	switch {
	case !isAllowed:
		node := b.node(r, nil)
		node.State = health.ObjectUnknown
		node.Problem = "could not be read"
		return node
	case live == nil:
		return b.node(r, newFinding(r, isMissing))
	default:
		return b.node(r, b.pass.checkWorkload(r, live, rules))
	}
}

// applier returns a Kustomization or a HelmRelease, with what it has applied.
func (b treeBuilder) applier(r ref) health.Object {
	f := b.pass.checkApplier(r)
	node, o := b.node(r, f), b.pass.peekFlux(r)
	if o == nil {
		return node
	}
	if r.Kind == fluxapi.Kustomization {
		node.Revision = o.appliedRevision()
	}
	rules := workload.NewRules(o.Spec.HealthCheckExprs)
	for _, object := range o.Status.Inventory.Objects() {
		child := refOf(object)
		isInThisCluster := o.Spec.KubeConfig == nil
		switch {
		case !isInThisCluster || !snapshot.IsKnownKind(object) || b.listed[child] || len(b.listed) >= maxTreeObjects:
			node.Others++
		case child.isApplier():
			node.Add(b.applier(child))
		case child.isSource():
			node.Add(b.source(child, b.pass.checkArtifact(child)))
		case child.isWorkload():
			node.Add(b.workload(child, rules))
		default:
			node.Others++
		}
	}

	isExplainedByChild := f != nil && len(f.path) > 1 && slices.ContainsFunc(node.Children, func(child health.Object) bool {
		return ref{child.Kind, child.Namespace, child.Name} == f.path[1] && child.State == health.ObjectNotReady
	})
	if o.Spec.Suspend {
		node.State = health.ObjectSuspended
	}
	if isExplainedByChild || o.Spec.Suspend && o.Labels[fluxapi.SuspendedLabel] != "" {
		node.Problem = ""
		node.Detail = ""
	}
	return node
}

// fluxVersion returns the version of Flux that kustomize-controller is labelled with, or "".
func (p *pass) fluxVersion() string {
	controller, _ := p.getIfAllowed(ref{"Deployment", p.want.Namespace, "kustomize-controller"})
	if controller == nil {
		return ""
	}
	return controller.GetLabels()["app.kubernetes.io/version"]
}
