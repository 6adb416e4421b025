package aks

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Preflight reports, as problems in the description, the failures that can be predicted from what ARM shows. What
// the earlier descriptions wrote belongs to the fleet. With takeOver, so does what a fleet has evidently written.
// Anything else must be adopted by name.
func (c *Cluster) Preflight(ctx context.Context, loadEarlier cluster.Earlier, takeOver bool) error {
	earlier, err := loadEarlier(ctx)
	if err != nil {
		return err
	}
	properties, err := c.client.Cluster(ctx, c.id)
	if err != nil {
		return err
	}
	extension, err := c.client.FluxExtension(ctx, c.id)
	if err != nil {
		return err
	}
	configurations, err := c.client.Configurations(ctx, c.id)
	if err != nil {
		return err
	}
	install, err := c.resolved.Render(ctx, fleetstack.Flux)
	if err != nil {
		return err
	}

	var problems problem.List
	needsIdentity := slices.ContainsFunc(install, func(r stacks.Resource) bool { return strings.HasSuffix(r.Type, ":FederatedIdentityCredential") })
	problems.Include(problem.Path{"aks", "cluster"}, properties.Check(c.id, needsIdentity))
	ours := earlierSyncs(earlier)
	// An extension has no mark of its maker. It counts as a fleet's unless it serves only other people's configurations.
	wasInstalledByAFleet := len(configurations) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(configurations)), c.wasWrittenByAFleet)
	ownsExtension := takeOver && wasInstalledByAFleet || slices.ContainsFunc(earlier, (*stacks.Resolved).ManagesFlux)
	problems.Include(problem.Path{"aks", "extension"}, c.preflightExtension(extension, ownsExtension))

	before := arm.Placements(configurations)
	after := maps.Clone(before)
	maps.DeleteFunc(after, func(name string, _ azure.Placement) bool { return ours[name].ObjectName != "" })
	for name, w := range c.wanted {
		after[name] = w.Placement()
	}
	for _, name := range slices.Sorted(maps.Keys(c.wanted)) {
		w := c.wanted[name]
		at := problem.Path{"syncs", w.syncName}
		existing, exists := configurations[name]
		// A cluster-scoped sync that is already there makes nothing worse, and is not held up by its neighbour.
		if w.Placement().IsNamespaceScoped() || !exists || w.replaces(existing) {
			problems.Include(at, azure.CheckScope(name, after))
		}
		if !exists {
			continue
		}
		_, isOurs := ours[name]
		problems.Include(at, c.preflightAdoption(existing, isOurs || takeOver && c.wasWrittenByAFleet(existing)))
		// The only way out of a shared namespace replaces the configuration. prepareSyncs first turns its pruning off.
		if azure.CheckScope(name, before) == nil {
			problems.Include(at, c.preflightReplacement(existing))
		}
	}
	return problems.Err()
}

// wasWrittenByAFleet reports whether a fleet has evidently written a configuration: it has a state's stamp, or else the name and the
// source of a wanted one.
func (c *Cluster) wasWrittenByAFleet(existing arm.Configuration) bool {
	w, isWanted := c.wanted[existing.Name]
	return stampOf(existing) != "" || isWanted && w.Source().URL == existing.Properties.Source().URL
}

// preflightExtension checks the cluster's Flux extension, which is nil if there is none.
func (c *Cluster) preflightExtension(existing *arm.Extension, isOurs bool) error {
	settings := c.resolved.Frozen.AKS.Extension
	managed := c.resolved.ManagesFlux()
	switch {
	case existing == nil && managed:
		return nil
	case existing == nil:
		return problem.Errorf("the cluster has no Flux extension to use; let fluxfleet install one")
	case managed && !isOurs && !settings.Adopt:
		return problem.Errorf("the cluster already has the Flux extension %s; take it over with what `fluxfleet import %s` prints, or set existing: true", existing.Name, c.id)
	case managed && !strings.EqualFold(existing.Name, cmp.Or(settings.Name, "flux")):
		return problem.Errorf("the cluster's Flux extension is named %s, and cannot be renamed; set name to that", existing.Name)
	case managed && (settings.Version != "" || !existing.Properties.AutoUpgradeMinorVersion):
		return nil // the update decides its version
	}
	for _, w := range c.wanted {
		usesIdentity := w.GitRepository.Provider == "Azure" || w.OCIRepository.UseWorkloadIdentity
		if !managed && usesIdentity && existing.Properties.ConfigurationSettings["workloadIdentity.enable"] != "true" {
			return azure.ErrNoWorkloadIdentity
		}
		if err := azure.CheckVersion(existing.Properties.CurrentVersion, w.GitRepository.Provider); err != nil {
			return err
		}
	}
	return nil
}

// preflightAdoption checks an existing configuration that has the name of a wanted one.
func (c *Cluster) preflightAdoption(existing arm.Configuration, isOurs bool) error {
	w := c.wanted[existing.Name]
	sync := c.resolved.Syncs()[w.syncName]
	switch {
	case isOurs: // it needs no adoption
	case !c.resolved.Frozen.AKS.Configurations[w.syncName].Adopt:
		return problem.Errorf("the cluster already has a configuration %s; take it over with what `fluxfleet import %s` prints, or use another name", existing.Name, c.id)
	case existing.HasHiddenCredentials() && !sync.HasCredentials() && w.GitRepository.Provider != "Azure":
		return problem.Errorf("adopting %s would erase its credentials, which ARM does not return; supply them", existing.Name)
	case existing.HasHiddenValues() && len(sync.Secrets) == 0:
		return problem.Errorf("adopting %s would erase the protected settings that it substitutes, which ARM does not return; supply them under secrets", existing.Name)
	}
	return nil
}

// preflightReplacement refuses to replace a configuration that prunes.
func (c *Cluster) preflightReplacement(existing arm.Configuration) error {
	w := c.wanted[existing.Name]
	if !w.replaces(existing) || c.resolved.Syncs()[w.syncName].DeleteWorkloads {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(existing.Properties.Kustomizations)) {
		if existing.Properties.Kustomizations[key].Prune {
			return azure.ErrWouldPrune(existing.Name, key, true)
		}
	}
	return nil
}
