package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// CompareOwn compares objects that fluxfleet's stacks write with the live ones. It also says which it cannot read.
func CompareOwn(ctx context.Context, cluster *live.Cluster, objects []*object.Manifest) (changes []change.Object, unchecked []string, err error) {
	for _, o := range objects {
		a := &apply{Built: object.Built{Manifest: o}}
		for path, leaf := range object.Flatten(o.Object) {
			if text, _ := leaf.(string); strings.Contains(text, change.Unknown) {
				a.MarkUnknown(path)
			}
		}
		a.Built = asApplied(a.Built)
		a.options.Manager = cmp.Or(o.GetAnnotations()["pulumi.com/patchFieldManager"], fluxapi.FluxFieldManager)
		if err := a.dryRun(ctx, cluster); err != nil {
			return nil, nil, err
		}
		refusal := a.outcome.Refusal
		switch {
		case refusal == nil || a.outcome.Action == change.Create:
		case a.outcome.Live == nil:
			unchecked = append(unchecked, a.DisplayName()+", which this account cannot read")
			a.differs = false
		case refusal.Reason == live.NotPermitted:
		default:
			a.change.Reason = "the cluster refuses the change: " + a.MaskMessage(refusal.Message)
			a.differs = true
		}
		if a.differs {
			changes = append(changes, a.change)
		}
	}
	return changes, unchecked, nil
}

// StoredVersions returns a failure for each CRD that drops a version in which the cluster may still
// store objects. The API server would reject that CRD.
func StoredVersions(ctx context.Context, cluster *live.Cluster, objects []*object.Manifest) (failures []string, err error) {
	for _, crd := range objects {
		if !object.IsCRD(crd) {
			continue
		}
		existing, err := cluster.Get(ctx, crd)
		if errors.Is(err, object.ErrAbsent) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", object.NameOf(crd), err)
		}
		stored, _, _ := unstructured.NestedStringSlice(existing.Object, "status", "storedVersions")
		for _, version := range stored {
			if !slices.Contains(object.CRDSpecOf(crd).Versions, version) {
				failures = append(failures, fmt.Sprintf("the new %s drops %s, which is among its storedVersions; run `flux migrate` on the cluster first", crd.GetName(), version))
			}
		}
	}
	return failures, nil
}
