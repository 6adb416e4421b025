package fluxapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestPluralsFollowTheKubernetesConvention(t *testing.T) {
	for kind := range resources {
		want, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(APIVersion(kind), kind))
		resource, known := ResourceOf(kind)
		assert.True(t, known, kind)
		assert.Equal(t, want, schema.GroupVersionResource(resource))
	}
}

func TestAKindIsRecognisedOnlyInItsFluxGroup(t *testing.T) {
	assert.True(t, Is("kustomize.toolkit.fluxcd.io", "Kustomization", HelmRelease, Kustomization))
	assert.False(t, Is("kustomize.config.k8s.io", "Kustomization", Kustomization))
	assert.False(t, Is("helm.toolkit.fluxcd.io", "HelmRelease", Kustomization))
	assert.False(t, Is("", "ConfigMap", "ConfigMap"))
	assert.Equal(t, "helm.toolkit.fluxcd.io/v2", APIVersion(HelmRelease))
	assert.Empty(t, APIVersion("Deployment"))
}
