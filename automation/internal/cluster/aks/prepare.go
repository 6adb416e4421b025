package aks

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// agentTimeout is how long the cluster's agent has to confirm a write that must come first.
const agentTimeout = 10 * time.Minute

// doubtPeriod is how long it has to follow up a report that may be from just before a write.
const doubtPeriod = 30 * time.Second

// adoptsExtension reports whether the flux stack must import the extension.
func (c *Cluster) adoptsExtension(ctx context.Context, state stackState) (bool, error) {
	found, err := c.client.FluxExtension(ctx, c.id)
	return found != nil && c.resolved.ManagesFlux() && state.tokenOf(c.id.Extensions()+"/"+found.Name) == "", err
}

// prepareSyncs makes it safe to run the sync stack, and returns the syncs that it must import.
//
// ARM has no deletion policy: what prunes takes its workloads along. So whatever is about to go is
// first set not to prune. The stack retains every configuration, and those that go are deleted here.
func (c *Cluster) prepareSyncs(ctx context.Context, state stackState, earlier []*stacks.Resolved) (adopt map[string]bool, err error) {
	if c.before, err = c.client.Configurations(ctx, c.id); err != nil {
		return nil, err
	}
	adopt, ours := map[string]bool{}, written(earlier)
	for _, name := range slices.Sorted(maps.Keys(c.before)) {
		found, held := c.before[name], state.tokenOf(c.configurationID(name))
		w, isWanted := c.wanted[name]
		last, isOurs := ours[name]
		if !isWanted && !isOurs && held == "" {
			continue
		}
		goes := !isWanted || w.replaces(found)
		if goes {
			w.Kustomizations = nil
		}
		if err := c.stopPruning(ctx, found, w.Kustomizations, last.DeleteWorkloads); err != nil {
			return nil, err
		}
		if !goes {
			adopt[w.sync] = held != w.token
		} else if err := c.client.Write(ctx, http.MethodDelete, c.configurationID(name), arm.ConfigurationVersion, nil); err != nil {
			return nil, fmt.Errorf("deleting the configuration %s: %w", name, err)
		}
	}
	return adopt, nil
}

// removeSyncs deletes our configurations, and leaves their workloads. If the extension is to go too,
// it first makes sure that nobody else's configuration needs it.
func (c *Cluster) removeSyncs(ctx context.Context, state stackState, earlier []*stacks.Resolved) error {
	all, err := c.client.Configurations(ctx, c.id)
	if err != nil {
		return err
	}
	ours := written(earlier)
	foreign := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		_, isOurs := ours[name]
		return isOurs || state.tokenOf(c.configurationID(name)) != ""
	})
	if len(foreign) > 0 && c.resolved.ManagesFlux() {
		return fmt.Errorf("the extension cannot go while it serves %s, which someone else made; delete or adopt that first", strings.Join(foreign, " and "))
	}
	empty := *c
	empty.wanted = nil
	_, err = empty.prepareSyncs(ctx, state, earlier)
	return err
}

// stopPruning returns once the cluster has heard that a kustomization which goes no longer prunes, unless it
// is to delete its workloads. One that stays and is to stop pruning or forcing hears that first too, or it
// could still do so with the next revision.
func (c *Cluster) stopPruning(ctx context.Context, found arm.Configuration, staying map[string]arm.Kustomization, deleteWorkloads bool) error {
	patch, leaving := map[string]any{}, false
	for key, k := range found.Properties.Kustomizations {
		switch wanted, stays := staying[key]; {
		case stays && (k.Prune && !wanted.Prune || k.Force && !wanted.Force):
			patch[key] = map[string]bool{"prune": k.Prune && wanted.Prune, "force": k.Force && wanted.Force}
		case stays || deleteWorkloads:
		case k.Prune:
			patch[key] = map[string]bool{"prune": false}
		default:
			leaving = true // an interrupted attempt may have patched it a moment ago
		}
	}
	var heardAfter time.Time
	if len(patch) > 0 {
		heardAfter = found.Properties.StatusUpdatedAt
		if err := c.patch(ctx, found.Name, map[string]any{"kustomizations": patch}); err != nil {
			return fmt.Errorf("turning pruning off in %s: %w", found.Name, err)
		}
	} else if !leaving {
		return nil
	}

	begun := time.Now()
	report := health.Await(ctx, func(ctx context.Context) health.Report {
		now, err := c.configuration(ctx, found.Name)
		if err != nil || !hasReported(now, heardAfter, begun) {
			return health.Report{Verdict: health.Progressing}
		}
		return health.Report{Verdict: health.Healthy}
	}, agentTimeout, nil)
	if report.Verdict != health.Healthy {
		return fmt.Errorf("the cluster has not confirmed that %s no longer prunes, so nothing more was written; see that its agent runs, and try again", found.Name)
	}
	return nil
}

func (c *Cluster) patch(ctx context.Context, name string, properties map[string]any) error {
	return c.client.Write(ctx, http.MethodPatch, c.configurationID(name), arm.ConfigurationVersion, map[string]any{"properties": properties})
}

func (c *Cluster) configuration(ctx context.Context, name string) (arm.Configuration, error) {
	return arm.Get[arm.Configuration](ctx, c.client, c.configurationID(name), arm.ConfigurationVersion)
}

// hasReported tells whether the status is newer than the latest write, and than some earlier status,
// by ARM's own clock. The slack is for the case that a report itself counts as a write. It would also
// pass one from just before the write, so there is none until a newer one has been awaited in vain.
func hasReported(c arm.Configuration, earlier, awaitedSince time.Time) bool {
	slack := 2 * time.Second
	if time.Since(awaitedSince) < doubtPeriod {
		slack = 0
	}
	reported := c.Properties.StatusUpdatedAt
	return c.Properties.ProvisioningState == "Succeeded" && reported.After(earlier) && reported.Add(slack).After(c.SystemData.LastModifiedAt)
}
