package object

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// ignoredFields are left out of a diff.
var ignoredFields = Paths{
	"status": true, "metadata.managedFields": true, "metadata.resourceVersion": true, "metadata.generation": true,
	"metadata.annotations." + corev1.LastAppliedConfigAnnotation: true, // a copy of the whole object, with its secrets
	"metadata.annotations.pulumi":                                true, // the pulumi.com/… annotations, which are options of the provider
}

// Compare returns the change from one version of an object to another, and whether there is one. before is nil for
// a new object, and after for a deleted one. The name must be masked already.
func Compare(name string, masks Masks, before, after map[string]any) (change.Object, bool) {
	if after == nil {
		return change.Named(change.Delete, name), true
	}
	if before != nil && reflect.DeepEqual(before, after) {
		return change.Named(change.Update, name), false
	}
	old, now := flatten(withPinsFolded(before)), flatten(withPinsFolded(after))
	kind, _ := after["kind"].(string)
	c := comparison{masks: masks, kind: kind, old: old, now: now}
	if before == nil {
		created := change.Named(change.Create, name)
		created.Images = c.images()
		return created, true
	}
	updated := change.Named(change.Update, name)
	updated.Fields = c.fields()
	updated.Images = c.images()
	return updated, len(updated.Fields) > 0
}

// withPinsFolded returns a Kustomization with one short entry in place of the patches that carry pins. A plan lists
// the pins themselves, and the patches would bury the rest of it. Any other object is returned as it is.
func withPinsFolded(tree map[string]any) map[string]any {
	rest, pins := WithoutPins(tree)
	if len(pins) == 0 {
		return tree
	}
	encoded, _ := json.Marshal(pins) // they were decoded from JSON
	rest["spec"].(map[string]any)["patches[pins]"] = fmt.Sprintf("%.4x", sha256.Sum256(encoded))
	return rest
}

// WithoutPins separates a Kustomization from those of its patches that carry pins. If it has any, the result is a
// shallow copy with a spec of its own.
func WithoutPins(tree map[string]any) (rest map[string]any, pins []any) {
	spec, _ := tree["spec"].(map[string]any)
	patches, _ := spec["patches"].([]any)
	var others []any
	for _, patch := range patches {
		fields, _ := patch.(map[string]any)
		if text, _ := fields["patch"].(string); strings.HasPrefix(text, fluxapi.PinPatchHeader) {
			pins = append(pins, patch)
		} else {
			others = append(others, patch)
		}
	}
	if len(pins) == 0 {
		return tree, nil
	}
	rest, spec = maps.Clone(tree), maps.Clone(spec)
	delete(spec, "patches")
	if len(others) > 0 {
		spec["patches"] = others
	}
	rest["spec"] = spec
	return rest, pins
}

type comparison struct {
	masks    Masks
	kind     string
	old, now *walker
}

func (c comparison) fields() []change.Field {
	paths := slices.AppendSeq(slices.Collect(maps.Keys(c.old.nodes)), maps.Keys(c.now.nodes))
	slices.Sort(paths)
	var fields []change.Field
	for _, path := range slices.Compact(paths) {
		if ignoredFields.Covers(path) {
			continue
		}
		if field, differs := c.field(path); differs {
			fields = append(fields, field)
		}
	}
	// Paths that contain a secret may have become the same.
	return slices.CompactFunc(fields, func(a, b change.Field) bool { return a.Path == b.Path && a.Before == b.Before && a.After == b.After })
}

func (c comparison) field(path string) (change.Field, bool) {
	displayPath, hasSecretKey := c.masks.displayPath(path)
	field := change.Field{Path: displayPath}
	if isReordered(c.old.lists[path], c.now.lists[path]) {
		field.Reordered = true
		return field, true
	}
	before, after := c.old.leaves[path], c.now.leaves[path]
	// An empty map or list that gains or loses children is shown through those.
	if c.old.parents[path] && IsEmptyCollection(after) || c.now.parents[path] && IsEmptyCollection(before) {
		return field, false
	}
	if isSameScalar(before, after) || before == nil && after == nil && c.old.nulls[path] == c.now.nulls[path] {
		return field, false
	}
	field.Before = c.old.asJSON(path)
	field.After = c.now.asJSON(path)
	if field.Before == field.After {
		return field, false
	}

	isSecret := hasSecretKey || c.masks.Hidden.Covers(path) || isSecretData(c.kind, path)
	isUnknown := c.masks.Unknown.Covers(path)
	if before != nil && (isSecret || c.masks.HideOldValues) {
		field.Before = redact.Masked
	}
	switch {
	case after == nil:
	case isUnknown:
		field.After = change.Unknown
	case isSecret:
		field.After = redact.Masked
	case field.Before != redact.Masked && (isMultiline(before) || isMultiline(after)):
		return textDiff(field, before, after), true
	}
	return field, true
}

// isSameScalar spares most fields their encoding as JSON.
func isSameScalar(before, after any) bool {
	switch before.(type) {
	case string, bool, int64:
		return before == after
	default:
		return false
	}
}

// IsEmptyCollection reports whether a leaf is a map or a list, rather than a scalar.
func IsEmptyCollection(leaf any) bool {
	switch leaf.(type) {
	case map[string]any, []any:
		return true
	default:
		return false
	}
}

// isReordered reports whether the items that two lists share are in another order.
func isReordered(before, after []string) bool {
	if slices.Equal(before, after) {
		return false
	}
	positions := map[string]int{}
	for i, item := range before {
		positions[item] = i
	}
	var order []int
	for _, item := range after {
		if position, isShared := positions[item]; isShared {
			order = append(order, position)
		}
	}
	return !slices.IsSorted(order)
}

// asJSON returns the leaf at a path, or "" if there is none.
func (w *walker) asJSON(path string) string {
	leaf := w.leaves[path]
	if leaf == nil && (!w.nulls[path] || !IsHelmValue(path)) {
		return ""
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(leaf) // it was decoded from JSON
	return strings.TrimSuffix(text.String(), "\n")
}

func isMultiline(leaf any) bool {
	text, _ := leaf.(string)
	return strings.Contains(strings.TrimSuffix(text, "\n"), "\n")
}

// textDiff turns the change of a text into a line diff. It leaves a field alone whose other value is not a text.
func textDiff(field change.Field, before, after any) change.Field {
	old, wasText := before.(string)
	now, isText := after.(string)
	if !isText || !wasText && before != nil {
		return field
	}
	const headerLines = 2
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("", "", old, now), "\n"), "\n")
	return change.Field{Path: field.Path, Diff: lines[headerLines:]}
}

var imageField = regexp.MustCompile(`\.(containers|initContainers)\[[^\]]*\]\.image$`)

// images returns the container images that are new, or have a new version.
func (c comparison) images() []change.Version {
	var versions []change.Version
	for _, path := range slices.Sorted(maps.Keys(c.now.leaves)) {
		after, _ := c.now.leaves[path].(string)
		before, _ := c.old.leaves[path].(string)
		if before == after || !imageField.MatchString(path) || c.masks.Hidden.Covers(path) || c.masks.Unknown.Covers(path) {
			continue
		}
		var version change.Version
		version.Name, version.To = splitImage(after)
		oldName, oldTag := splitImage(before)
		switch {
		case before == "":
		case c.masks.HideOldValues:
			version.From = redact.Masked
		case oldName == version.Name:
			version.From = oldTag
		default:
			version.From = before
		}
		if !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	return versions
}

// splitImage separates an image's repository from its tag and digest.
func splitImage(image string) (repository, version string) {
	withoutDigest, _, _ := strings.Cut(image, "@")
	lastPart := strings.LastIndex(withoutDigest, "/") + 1
	separator := strings.IndexAny(image[lastPart:], ":@")
	if separator < 0 {
		return image, "latest"
	}
	return image[:lastPart+separator], image[lastPart+separator+1:]
}
