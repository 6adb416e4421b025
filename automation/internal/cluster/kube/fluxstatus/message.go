package fluxstatus

import (
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

var (
	invalidManifest = regexp.MustCompile(`\(Invalid\)|failed to create typed patch`)
	missingParent   = regexp.MustCompile(`namespaces "[^"]*" not found|no matches for kind`)
)

// IsRefusal reports whether a failure's message says that the API server refused a manifest. It may do so only because
// another Kustomization or a chart has yet to bring the manifest's CRD or Namespace. Flux would retry after its
// retryInterval, which by default is its whole interval.
func IsRefusal(message string) bool {
	return IsInvalidManifest(message) || missingParent.MatchString(message)
}

// IsInvalidManifest reports whether a failure's message says that a manifest does not fit its schema.
func IsInvalidManifest(message string) bool { return invalidManifest.MatchString(message) }

// Remedy returns the advice to append to a failure's message, or "" if there is none.
func Remedy(message string) string {
	if !strings.Contains(message, "strict mode") {
		return ""
	}
	return "; give the variable a value or, if it is not meant for Flux, write it as $${…} or annotate the object with " +
		fluxapi.SubstitutePolicy + ": " + fluxapi.Disabled
}
