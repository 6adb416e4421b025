// Package applied describes what Flux has applied on a cluster: the revisions, and the tree from each sync down to its
// workloads. It only reads, and has no part in the verdict of a health check.
package applied

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Reader reads a cluster through the lists that a health check has made already.
type Reader struct {
	API      dynamic.Interface
	Snapshot *snapshot.Snapshot
	Want     health.Want
}

// Describe adds Lagging to a report that has its Revisions and, if Want asks for them, the tree and Flux's version.
func (r Reader) Describe(ctx context.Context, report *health.Report) {
	for name, sync := range r.Want.Syncs {
		if revision := r.laggingRevision(ctx, sync, report.Revisions[name]); revision != "" {
			if report.Lagging == nil {
				report.Lagging = map[string]string{}
			}
			report.Lagging[name] = revision
		}
	}
	if !r.Want.WithTree {
		return
	}
	report.Tree = (&treeBuilder{reader: r, listed: map[string]bool{}}).roots(ctx)
	if controller, _ := r.get(ctx, "Deployment", r.Want.Namespace, "kustomize-controller"); controller != nil {
		report.FluxVersion = controller.GetLabels()["app.kubernetes.io/version"]
	}
}

// laggingRevision returns the revision that one of a sync's Kustomizations has applied, if that is not the fetched one.
func (r Reader) laggingRevision(ctx context.Context, sync gitops.Sync, fetched string) string {
	for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
		k := sync.Kustomizations[key]
		live, _ := r.get(ctx, fluxapi.Kustomization, sync.Namespace, k.ObjectName)
		if live == nil || k.Suspend {
			continue
		}
		o, err := fluxstatus.Parse(live)
		if revision := appliedRevision(&o); err == nil && revision != "" && revision != fetched {
			return revision
		}
	}
	return ""
}

// appliedRevision returns the commit or digest whose manifests a Kustomization has applied. Flux records that only once its own
// health checks have passed.
func appliedRevision(o *fluxstatus.Object) string {
	if attempted := o.Status.LastAttemptedRevision; attempted != "" && o.HasReachedHealthChecks(attempted) {
		return health.HashOf(attempted)
	}
	return health.HashOf(o.Status.LastAppliedRevision)
}

// get returns an object of a kind that package snapshot knows, or nil if it does not exist or cannot be read.
func (r Reader) get(ctx context.Context, kind, namespace, name string) (*unstructured.Unstructured, error) {
	resource, _ := snapshot.ResourceOf(kind)
	objects, err := r.Snapshot.List(ctx, resource, namespace)
	return objects[name], err
}
