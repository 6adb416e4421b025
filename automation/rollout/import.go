package rollout

import (
	"context"
	"os"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
)

// Import describes an existing installation of Flux as YAML for a fleet file. It changes nothing. A setting that a
// fleet file cannot express is an error. The result depends on what from is:
//
//   - the resource ID of an AKS or Arc cluster gives its extension and configurations;
//   - a flux-system folder, or a file with a Flux Operator FluxInstance, gives a cluster's flux and syncs keys;
//   - a gotk-sync.yaml on its own gives the syncs key.
func Import(ctx context.Context, from string) (string, error) {
	_, err := os.Stat(from)
	if err != nil && strings.Contains(strings.ToLower(from), "subscriptions/") {
		return importer.AKS(ctx, from)
	}
	return importer.Path(ctx, from)
}
