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

// Preflight reports, as mistakes in the input, whatever ARM shows would go wrong. What the earlier
// descriptions wrote is ours; anything else must be adopted by name, or taken over.
func (c *Cluster) Preflight(ctx context.Context, loadEarlier cluster.Earlier, takeOver bool) error {
	earlier, err := loadEarlier(ctx)
	if err != nil {
		return err
	}
	facts, err := c.client.Cluster(ctx, c.id)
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
	problems.Include(problem.Path{"aks", "cluster"}, facts.Check(c.id, needsIdentity))
	problems.Include(problem.Path{"aks", "extension"}, c.checkExtension(extension, takeOver || slices.ContainsFunc(earlier, (*stacks.Resolved).ManagesFlux)))
	ours := written(earlier)
	for _, name := range slices.Sorted(maps.Keys(c.wanted)) {
		if found, exists := configurations[name]; exists {
			_, isOurs := ours[name]
			problems.Include(problem.Path{"syncs", c.wanted[name].sync}, c.checkConfiguration(found, isOurs || takeOver))
		}
	}
	return problems.Err()
}

func (c *Cluster) checkExtension(found *arm.Extension, isOurs bool) error {
	settings, managed := c.resolved.Frozen.AKS.Extension, c.resolved.ManagesFlux()
	switch {
	case found == nil && managed:
		return nil
	case found == nil:
		return problem.Errorf("the cluster has no Flux extension to use; let fluxfleet install one")
	case managed && !isOurs && !settings.Adopt:
		return problem.Errorf("the cluster already has the Flux extension %s; take it over with what `fluxfleet import %s` prints, or set existing: true", found.Name, c.id)
	case managed && !strings.EqualFold(found.Name, cmp.Or(settings.Name, "flux")):
		return problem.Errorf("the cluster's Flux extension is named %s, and cannot be renamed; set name to that", found.Name)
	case managed && (settings.Version != "" || !found.Properties.AutoUpgradeMinorVersion):
		return nil // the update decides its version
	}
	for _, w := range c.wanted {
		usesIdentity := w.GitRepository.Provider == "Azure" || w.OCIRepository.UseWorkloadIdentity
		if !managed && usesIdentity && found.Properties.ConfigurationSettings["workloadIdentity.enable"] != "true" {
			return azure.ErrNoWorkloadIdentity
		}
		if err := azure.CheckVersion(found.Properties.CurrentVersion, w.GitRepository.Provider); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) checkConfiguration(found arm.Configuration, isOurs bool) error {
	w := c.wanted[found.Name]
	sync := c.resolved.Syncs()[w.sync]
	switch {
	case isOurs:
	case !c.resolved.Frozen.AKS.Configurations[w.sync].Adopt:
		return problem.Errorf("the cluster already has a configuration %s; take it over with what `fluxfleet import %s` prints, or use another name", found.Name, c.id)
	case found.HasHiddenCredentials() && !sync.HasCredentials() && w.GitRepository.Provider != "Azure":
		return problem.Errorf("adopting %s would erase its credentials, which ARM does not give back; supply them", found.Name)
	case found.HasHiddenValues() && len(sync.Secrets) == 0:
		return problem.Errorf("adopting %s would erase the protected settings that it substitutes, which ARM does not give back; supply them under secrets", found.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(found.Properties.Kustomizations)) {
		if w.replaces(found) && found.Properties.Kustomizations[key].Prune && !sync.DeleteWorkloads {
			return azure.ErrWouldPrune(found.Name, key, true)
		}
	}
	return nil
}

func (w wanted) replaces(found arm.Configuration) bool {
	return w.Namespace != found.Properties.Namespace || !strings.EqualFold(w.Scope, found.Properties.Scope)
}
