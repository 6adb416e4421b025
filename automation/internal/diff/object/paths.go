package object

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Paths is a set of field paths. The empty path stands for the whole object.
type Paths map[string]bool

// Covers reports whether a path or one of its parents is in the set. Parents matter because a variable
// can expand to a list or a map.
func (s Paths) Covers(path string) bool {
	if len(s) == 0 {
		return false
	}
	for ; path != ""; path = parentOf(path) {
		if s[path] {
			return true
		}
	}
	return s[""]
}

// Touches reports whether the set covers a path or anything below it.
func (s Paths) Touches(path string) bool {
	for member := range s {
		if (Paths{path: true}).Covers(member) {
			return true
		}
	}
	return s.Covers(path)
}

// Union returns a new set with the paths of both.
func (s Paths) Union(other Paths) Paths {
	all := Paths{}
	maps.Copy(all, s)
	maps.Copy(all, other)
	return all
}

func parentOf(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// Flatten returns the leaves of a manifest by their paths, such as spec.containers[web].args[0]. A leaf is a
// scalar, an empty map or an empty list.
func Flatten(tree map[string]any) map[string]any { return flatten(tree).leaves }

// Transform returns a copy of a manifest in which a function has replaced each leaf.
func Transform(tree map[string]any, replace func(path string, leaf any) any) map[string]any {
	w := newWalker(replace)
	transformed, _ := w.visit("", tree).(map[string]any)
	return transformed
}

func flatten(tree map[string]any) *walker {
	w := newWalker(func(_ string, leaf any) any { return leaf })
	w.visit("", tree)
	return w
}

// walker gives each node of a manifest its path.
type walker struct {
	replace func(path string, leaf any) any
	leaves  map[string]any
	// lists holds the paths of each list's items, in order.
	lists map[string][]string
	// nodes holds every path, and how often it has occurred.
	nodes map[string]int
	// parents holds the paths of the maps and lists that are not empty.
	parents Paths
	// nulls holds the paths of the fields that are null. Those are no leaves.
	nulls Paths
}

func newWalker(replace func(string, any) any) *walker {
	return &walker{replace: replace, leaves: map[string]any{}, lists: map[string][]string{}, nodes: map[string]int{}, parents: Paths{}, nulls: Paths{}}
}

func (w *walker) visit(path string, node any) any {
	switch node := node.(type) {
	case nil:
		w.nulls[path] = true
		return nil
	case map[string]any:
		if len(node) == 0 {
			return w.visitLeaf(path, map[string]any{})
		}
		w.parents[path] = true
		copied := make(map[string]any, len(node))
		for _, key := range slices.Sorted(maps.Keys(node)) {
			copied[key] = w.visit(w.unique(childPath(path, key)), node[key])
		}
		return copied
	case []any:
		if len(node) == 0 {
			return w.visitLeaf(path, []any{})
		}
		return w.visitList(path, node)
	default:
		return w.visitLeaf(path, node)
	}
}

// IsHelmValue reports whether a path leads into a HelmRelease's values. There, unlike in Kubernetes' own fields, any
// type is allowed, null removes a default, and a key with a dot is easily mistaken for two keys.
func IsHelmValue(path string) bool { return strings.HasPrefix(path, "spec.values.") }

func childPath(parent, key string) string {
	if IsHelmValue(parent+".") && strings.Contains(key, ".") {
		key = `"` + key + `"`
	}
	return strings.TrimPrefix(parent+"."+key, ".")
}

func (w *walker) visitLeaf(path string, leaf any) any {
	w.leaves[path] = leaf
	return w.replace(path, leaf)
}

// visitList identifies an item by its name if it has one, so that inserting an item does not shift the others.
func (w *walker) visitList(path string, items []any) []any {
	w.parents[path] = true
	copied := make([]any, len(items))
	unnamed := 0
	for i, item := range items {
		key := nameOfItem(item)
		if key == "" {
			key = strconv.Itoa(unnamed)
			unnamed++
		}
		itemPath := w.unique(path + "[" + key + "]")
		w.lists[path] = append(w.lists[path], itemPath)
		copied[i] = w.visit(itemPath, item)
	}
	return copied
}

func nameOfItem(item any) string {
	fields, _ := item.(map[string]any)
	switch name := fields["name"].(type) {
	case nil, map[string]any, []any:
		return ""
	default:
		return fmt.Sprint(name)
	}
}

// unique numbers a path that has occurred before, as when two mounts name one volume.
func (w *walker) unique(path string) string {
	w.nodes[path]++
	if w.nodes[path] == 1 {
		return path
	}
	return w.unique(fmt.Sprintf("%s#%d", path, w.nodes[path]))
}
