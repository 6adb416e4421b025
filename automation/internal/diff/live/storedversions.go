package live

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// StoredVersions returns a failure for each CRD that drops a version in which the cluster may still
// store objects. The API server would reject that CRD.
func (c *Cluster) StoredVersions(ctx context.Context, objects []*object.Manifest) (failures []string, err error) {
	for _, crd := range objects {
		if !object.IsCRD(crd) {
			continue
		}
		existing, err := c.Get(ctx, crd)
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
