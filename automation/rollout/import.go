package rollout

import (
	"context"
	"os"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
)

// Import returns, as YAML for a fleet file, what already runs. From the resource ID of an AKS or Arc
// cluster that is its extension and configurations. From the path of a flux-system folder, or of a file
// with a Flux Operator FluxInstance, it is a cluster's flux and syncs keys, and from a lone gotk-sync.yaml
// its syncs. What the file cannot express is an error. It changes nothing.
func Import(ctx context.Context, from string) (string, error) {
	_, err := os.Stat(from)
	if err != nil && strings.Contains(strings.ToLower(from), "subscriptions/") {
		return importer.AKS(ctx, from)
	}
	return importer.Path(ctx, from)
}
