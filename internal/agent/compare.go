package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// compare runs ARM's what-if for each deployment. It also returns the indexes of the deployments that would
// change something. A what-if that fails is recorded and blocks nothing, because its template may depend on
// a resource that an earlier template has yet to create.
func (p *syncPass) compare(ctx context.Context, deployments []deployment, units []state.Unit) (c state.Comparison, changing []int) {
	c.Content = contentDigest(units)
	contentChanges := !p.matchesStoredPlan(units)
	var liveSecrets []string
	if p.Current != nil && contentChanges {
		current, _, _ := p.loadDeployments(ctx, p.Current.Commit) // reconcile reports the error
		for _, d := range current {
			liveSecrets = append(liveSecrets, d.Secrets()...)
		}
	}
	places := p.livePlaces()
	var deployedIDs []string
	for i, d := range deployments {
		source := diffSource{d, liveSecrets, places}
		if units[i].Done { // its noise was learnt with only its own secrets masked
			source.liveSecrets = nil
		}
		diff, err := runWhatIf(ctx, p.azure, p.spec.Target, source, units[i].Noise)
		if err != nil {
			c.Errors = append(c.Errors, p.mask(d.Source+": "+err.Error()))
		}
		c.Resources = append(c.Resources, diff...)
		deployedIDs = append(deployedIDs, units[i].Resources...)
		if diff.Changed() {
			changing = append(changing, i)
		}
	}
	if p.spec.Prune && len(c.Errors) == 0 && contentChanges {
		wanted := slices.Concat(deployedIDs, resourceIDs(c.Resources))
		for _, id := range removedResources(p.Inventory, wanted) {
			if armops.IsPrunable(id) {
				c.Resources = append(c.Resources, whatif.Resource{ID: id, Action: whatif.Delete})
			}
		}
	}
	c.Time = time.Now().UTC()
	return c, changing
}

// runWhatIf returns the masked diff of one deployment.
func runWhatIf(ctx context.Context, azure *armops.Client, target config.Target, d diffSource, noise []string) (whatif.Diff, error) {
	request := armDeployment(target, state.Unit{Name: d.Name, Subscription: d.Subscription})
	request.Properties = d.Properties
	changes, err := azure.WhatIf(ctx, request)
	if err != nil {
		return nil, errors.New(d.trace.MaskQuotations(err.Error()))
	}
	return whatif.Read(changes, d, noise), nil
}

func resourceIDs(diff whatif.Diff) (ids []string) {
	for _, resource := range diff {
		ids = append(ids, resource.ID)
	}
	return ids
}

// without returns the IDs that are not among the excluded ones. Like Azure, it ignores letter case.
func without(ids, excluded []string) []string {
	isExcluded := map[string]bool{}
	for _, id := range excluded {
		isExcluded[strings.ToLower(id)] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return isExcluded[strings.ToLower(id)] })
}
