package fluxapi

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnInventoryIsParsedFromAStructOrFromMaps(t *testing.T) {
	const stored = `{"entries": [
		{"id": "shop_web_apps_Deployment", "v": "v1"},
		{"id": "_shop__Namespace", "v": "v1"},
		{"id": "_system__metrics__reader_rbac.authorization.k8s.io_ClusterRole", "v": "v1"},
		{"id": "shop_read_only_rbac.authorization.k8s.io_Role", "v": "v1"},
		{"id": "too_few_parts", "v": "v1"},
		{}
	]}`
	want := []ObjectRef{
		{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "shop", Name: "web"},
		{Version: "v1", Kind: "Namespace", Name: "shop"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole", Name: "system:metrics:reader"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role", Namespace: "shop", Name: "read_only"},
	}

	var inventory Inventory
	require.NoError(t, json.Unmarshal([]byte(stored), &inventory))
	assert.Equal(t, want, inventory.Objects())

	var kustomization map[string]any
	require.NoError(t, json.Unmarshal([]byte(`{"status": {"inventory": `+stored+`}}`), &kustomization))
	assert.Equal(t, want, InventoryOf(kustomization).Objects())
}

func TestAKustomizationWithoutAnInventoryHasNoObjects(t *testing.T) {
	assert.Empty(t, InventoryOf(nil).Objects())
	assert.Empty(t, InventoryOf(map[string]any{"status": map[string]any{}}).Objects())
}
