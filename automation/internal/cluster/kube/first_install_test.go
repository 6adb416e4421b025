package kube

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/stacks"
)

func parseObject(t *testing.T, manifest string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), o))
	return o
}

// patched returns the names of the objects that have been patched or applied.
func patched(k *Cluster) (names []string) {
	for _, action := range k.Client.(*dynamicfake.FakeDynamicClient).Actions() {
		if patch, isPatch := action.(clienttesting.PatchAction); isPatch {
			names = append(names, patch.GetName())
		}
	}
	return names
}

func TestOnlyMissingCRDsArePrecreated(t *testing.T) {
	crd := func(name string) string {
		return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + name + "}}"
	}
	const controller = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: source-controller, namespace: flux-system}, " +
		"spec: {template: {spec: {containers: [{name: manager}]}}}}"
	description := stacks.Cluster{Kubernetes: &stacks.Kubernetes{}}
	description.Flux.Manifests = filepath.Join(t.TempDir(), "gotk.yaml")
	require.NoError(t, os.WriteFile(description.Flux.Manifests, []byte(crd("existing")+"\n---\n"+crd("missing")+"\n---\n"+controller), 0o600))

	k := newFakeCluster(nil, parseObject(t, crd("existing")))
	k.PrecreateCRDs(t.Context(), description.Unresolved("dev", ""))
	assert.Equal(t, []string{"missing"}, patched(k))

	k = newFakeCluster(errForbidden)
	k.PrecreateCRDs(t.Context(), description.Unresolved("dev", ""))
	assert.Empty(t, patched(k), "a CRD that cannot be read may exist")
}
