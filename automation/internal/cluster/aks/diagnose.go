package aks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
)

// Diagnose implements cluster.Cluster.
func (c *Cluster) Diagnose(ctx context.Context, rolledOut bool) (cluster.Advice, error) {
	if rolledOut {
		return cluster.Advice{}, nil
	}
	extension, err := c.client.FluxExtension(ctx, c.id)
	if err != nil {
		return cluster.Advice{}, fmt.Errorf("cannot list its extensions to look for a running Flux: %w", err)
	}
	if extension == nil {
		return cluster.Advice{}, nil
	}
	found := fmt.Sprintf("Flux already runs as the extension %s, version %s", extension.Name, cmp.Or(extension.Properties.CurrentVersion, "unknown"))
	switch {
	case !c.resolved.ManagesFlux():
		return cluster.Advice{Message: found + ", and is left as it is"}, nil
	case c.resolved.Frozen.AKS.Extension.Adopt:
		return cluster.Advice{Message: found + "; the next rollout adopts it"}, nil
	default:
		return cluster.Advice{Message: fmt.Sprintf("%s; use what `fluxfleet import %s` prints, or set aks.extension.existing", found, c.id), BlocksRollout: true}, nil
	}
}
