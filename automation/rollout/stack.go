package rollout

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

func stackName(cluster string, part fleetstack.Part) string { return cluster + "." + string(part) }

// up runs one of a cluster's stacks, and keeps Pulumi's output in a log.
func (s *session) up(ctx context.Context, c *contact, part fleetstack.Part, u engine.Update) error {
	r := c.resolved
	var output strings.Builder
	u.Stack, u.Plugins, u.Log = stackName(r.Name, part), r.Plugins(), &output
	_, err := s.engine().Up(ctx, u)
	log, logErr := s.home.Log(u.Stack, c.mask(output.String()))
	if err == nil {
		return nil
	}
	if remedy := remedyFor(r, err.Error()); remedy != "" {
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	if logErr == nil && output.Len() > 0 {
		err = fmt.Errorf("%w (Pulumi's output is in %s)", err, log)
	}
	return fmt.Errorf("stack %s: %w", u.Stack, err)
}

func remedyFor(r *stacks.Resolved, failure string) string {
	switch {
	case strings.Contains(failure, engine.ErrPassphrase.Error()):
		return "set PULUMI_CONFIG_PASSPHRASE as it was when the stack was made"
	case strings.Contains(failure, engine.ErrLocked.Error()):
		return "wait for it or, if it has crashed, run `fluxfleet unlock " + r.Name + "`"
	case strings.Contains(failure, engine.ErrTimeout.Error()):
		return "see that the cluster takes writes, or raise the wave's timeout, and roll out again"
	case r.Frozen.AKS != nil:
		return azure.Remedy(failure)
	case strings.Contains(failure, "storedVersions"):
		return "run `flux migrate` on the cluster, and roll out again"
	case strings.Contains(failure, "field conflict"):
		return "another tool manages this install; stop it from doing so, and set flux.force"
	}
	return ""
}
