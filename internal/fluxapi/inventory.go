package fluxapi

import "strings"

// Inventory is a Kustomization's status.inventory: the objects that it has applied.
type Inventory struct {
	Entries []InventoryEntry `json:"entries"`
}

// InventoryEntry is one object of an Inventory, as Flux stores it.
type InventoryEntry struct {
	// ID is namespace_name_group_kind. A colon in the name, which RBAC objects may have, is written as two
	// underscores.
	ID string `json:"id"`
	// Version is the object's API version, without its group.
	Version string `json:"v"`
}

// ObjectRef identifies an object in a cluster. Group is empty for the core group, and Namespace for a
// cluster-scoped object.
type ObjectRef struct {
	Group, Version, Kind string
	Namespace, Name      string
}

// Objects returns the objects of the inventory, in order. It skips entries whose ID is malformed.
func (i Inventory) Objects() []ObjectRef {
	var objects []ObjectRef
	for _, entry := range i.Entries {
		if object, ok := entry.Object(); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// Object parses the entry. The result is false if the ID is malformed.
func (e InventoryEntry) Object() (ObjectRef, bool) {
	parts := strings.Split(e.ID, "_")
	if len(parts) < 4 {
		return ObjectRef{}, false
	}
	// Only the name can contain underscores, so the other parts are counted from both ends.
	last := len(parts) - 1
	name := strings.Join(parts[1:last-1], "_")
	return ObjectRef{
		Group:     parts[last-1],
		Version:   e.Version,
		Kind:      parts[last],
		Namespace: parts[0],
		Name:      strings.ReplaceAll(name, "__", ":"),
	}, true
}

// InventoryOf returns the inventory of a Kustomization that was decoded from JSON into maps, such as the
// Object of an unstructured.Unstructured. It is empty if the Kustomization is nil or has no inventory.
func InventoryOf(kustomization map[string]any) Inventory {
	status, _ := kustomization["status"].(map[string]any)
	stored, _ := status["inventory"].(map[string]any)
	entries, _ := stored["entries"].([]any)

	var inventory Inventory
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		id, _ := fields["id"].(string)
		version, _ := fields["v"].(string)
		inventory.Entries = append(inventory.Entries, InventoryEntry{ID: id, Version: version})
	}
	return inventory
}
