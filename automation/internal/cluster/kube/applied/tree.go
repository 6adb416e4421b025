package applied

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/workload"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// maxObjects limits the size of a tree. Further objects are only counted.
const maxObjects = 3000

type treeBuilder struct {
	reader Reader
	// listed holds the names of the objects that the tree has. Inventories can form cycles.
	listed map[string]bool
}

// roots returns one for each sync, and one for the controllers if fluxfleet installs them.
func (b *treeBuilder) roots(ctx context.Context) []health.Object {
	want := b.reader.Want
	var roots []health.Object
	for _, name := range slices.Sorted(maps.Keys(want.Syncs)) {
		sync := want.Syncs[name]
		root := health.Object{Kind: "Sync", Name: name, State: health.ObjectReady}
		source := b.object(ctx, sync.SourceKind(), sync.Namespace, sync.ObjectName, workload.Rules{})
		if pinned := want.Revisions[name]; source.State == health.ObjectReady && pinned != "" && pinned != source.Revision {
			source.State = health.ObjectNotReady
			source.Problem = "has not fetched revision " + health.Short(pinned)
		}
		root.Add(source)
		for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
			root.Add(b.object(ctx, fluxapi.Kustomization, sync.Namespace, sync.Kustomizations[key].ObjectName, workload.Rules{}))
		}
		roots = append(roots, root)
	}
	if len(want.Controllers) == 0 {
		return roots
	}
	controllers := health.Object{Kind: "Controllers", State: health.ObjectReady}
	for _, name := range want.Controllers {
		controllers.Add(b.object(ctx, "Deployment", want.Namespace, name, workload.Rules{}))
	}
	return append(roots, controllers)
}

// object returns one of Flux's objects with what it has applied, or a workload, which some rules judge.
func (b *treeBuilder) object(ctx context.Context, kind, namespace, name string, rules workload.Rules) health.Object {
	b.listed[change.Name(kind, namespace, name)] = true
	node := health.Object{Kind: kind, Namespace: namespace, Name: name, State: health.ObjectReady}
	live, err := b.reader.get(ctx, kind, namespace, name)
	_, isFlux := fluxapi.ResourceOf(kind)
	switch {
	case err != nil:
		node.State = health.ObjectUnknown
		node.Problem = "could not be read"
		node.Detail = err.Error()
	case live == nil:
		node.State = health.ObjectNotReady
		node.Problem = "is missing"
	case isFlux:
		b.describeFlux(ctx, &node, live)
	default:
		if result := rules.Status(ctx, live); result.Status != status.CurrentStatus {
			node.State = health.ObjectNotReady
			node.Problem = "is not ready"
			node.Detail = cmp.Or(workload.DescribeStuckPod(ctx, b.reader.API, live), result.Message)
		}
	}
	return node
}

func (b *treeBuilder) describeFlux(ctx context.Context, node *health.Object, live *unstructured.Unstructured) {
	o, err := fluxstatus.Parse(live)
	if err != nil {
		node.State = health.ObjectUnknown
		node.Problem = "has a status that could not be read"
		return
	}
	if node.Kind != fluxapi.HelmRepository { // its revision is that of its index
		node.Revision = cmp.Or(appliedRevision(&o), health.HashOf(o.Status.Artifact.Revision))
	}
	b.addInventory(ctx, node, &o)

	o.RestoreFailureOfStalledRelease()
	ready := o.Condition(fluxstatus.Ready)
	repositoryType, _, _ := unstructured.NestedString(live.Object, "spec", "type")
	isExplainedByChild := node.State == health.ObjectNotReady && ready.Reason == fluxstatus.ReasonHealthCheckFailed
	switch {
	case o.Spec.Suspend:
		node.State = health.ObjectSuspended
	case ready.Status == metav1.ConditionTrue, isExplainedByChild:
	case node.Kind == fluxapi.HelmRepository && repositoryType == "oci": // it has no status
	case ready.Status == metav1.ConditionFalse:
		node.State = health.ObjectNotReady
		node.Problem = "is not ready (" + ready.Reason + ")"
		node.Detail = health.DetailOf(ready.Reason, ready.Message)
	case node.State == health.ObjectReady:
		node.State = health.ObjectReconciling
	}
}

// addInventory adds the Flux objects and the workloads that a Kustomization or a HelmRelease has applied, and counts the rest.
func (b *treeBuilder) addInventory(ctx context.Context, node *health.Object, o *fluxstatus.Object) {
	rules := workload.NewRules(o.Spec.HealthCheckExprs)
	for _, child := range o.Status.Inventory.Objects() {
		_, isFlux := fluxapi.ResourceOf(child.Kind)
		hasHealth := snapshot.IsKnownKind(child) && (isFlux || child.Group == "apps")
		isInOtherCluster := o.Spec.KubeConfig != nil
		if !hasHealth || isInOtherCluster || b.listed[change.Name(child.Kind, child.Namespace, child.Name)] || len(b.listed) >= maxObjects {
			node.Others++
			continue
		}
		node.Add(b.object(ctx, child.Kind, child.Namespace, child.Name, rules))
	}
}
