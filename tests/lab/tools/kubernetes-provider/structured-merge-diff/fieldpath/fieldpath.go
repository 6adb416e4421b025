// Package fieldpath forwards the names that the provider uses from version 4 of structured-merge-diff to version 6.
//
// The provider passes these values to and from Flux's ssa package, and every release of ssa that builds with
// fluxfleet's Kubernetes libraries uses version 6.
package fieldpath

import "sigs.k8s.io/structured-merge-diff/v6/fieldpath"

type (
	// Path locates a field in an object.
	Path = fieldpath.Path
	// Set is a set of paths.
	Set = fieldpath.Set
)

// MakePath builds a path from field names, keys and indexes.
func MakePath(parts ...any) (Path, error) { return fieldpath.MakePath(parts...) }
