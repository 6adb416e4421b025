package render

import (
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// Capabilities are what a chart can ask about a cluster. The zero value is for a cluster that cannot be read, and
// gives a chart Helm's defaults.
type Capabilities struct {
	// KubeVersion is the API server's, such as v1.34.1.
	KubeVersion string
	// APIs holds each GROUP/VERSION and GROUP/VERSION/KIND that it serves.
	APIs map[string]bool
	// IsNamespaced holds the scope of each kind, by KIND.GROUP.
	IsNamespaced map[string]bool
}

// With returns the capabilities that the cluster has once the CRDs among some objects are installed.
func (c Capabilities) With(objects []*object.Manifest) Capabilities {
	if !slices.ContainsFunc(objects, object.IsCRD) {
		return c
	}
	added := Capabilities{KubeVersion: c.KubeVersion, APIs: map[string]bool{}, IsNamespaced: map[string]bool{}}
	maps.Copy(added.APIs, c.APIs)
	maps.Copy(added.IsNamespaced, c.IsNamespaced)
	for _, o := range objects {
		if !object.IsCRD(o) {
			continue
		}
		crd := object.CRDSpecOf(o)
		added.IsNamespaced[schema.GroupKind{Group: crd.Group, Kind: crd.Kind}.String()] = crd.IsNamespaced
		for _, version := range crd.Served {
			added.APIs[crd.Group+"/"+version] = true
			added.APIs[crd.Group+"/"+version+"/"+crd.Kind] = true
		}
	}
	return added
}

func (c Capabilities) isClusterScoped(kind schema.GroupKind) bool {
	if isNamespaced, isKnown := c.IsNamespaced[kind.String()]; isKnown {
		return !isNamespaced
	}
	return object.IsWellKnownClusterScoped(kind.Kind)
}

func (c Capabilities) forHelm() *common.Capabilities {
	capabilities := common.DefaultCapabilities.Copy()
	if version, err := common.ParseKubeVersion(c.KubeVersion); err == nil {
		capabilities.KubeVersion = *version
		capabilities.APIVersions = nil
	}
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, slices.Sorted(maps.Keys(c.APIs)))
	return capabilities
}
