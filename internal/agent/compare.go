package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// compare asks what-if about each deployment, and also returns the indexes of those that would change
// something. One that ARM cannot judge stops nothing: it may need what an earlier one has yet to make.
func (p *pass) compare(ctx context.Context, deployments []deployment, units []agentstate.Unit) (c agentstate.Comparison, changing []int) {
	c.Content = content(units)
	var known, live []string
	if p.Current != nil && c.Content != content(p.Units) {
		current, _, _ := p.deployments(ctx, p.Current.Commit) // tend reports a failure
		for _, d := range current {
			live = append(live, d.Secrets()...)
		}
	}
	places := p.livePlaces()
	for i, d := range deployments {
		source := replacing{d, live, places}
		if units[i].Done { // its noise was learnt with its own secrets alone
			source.liveSecrets = nil
		}
		diff, err := predict(ctx, p.azure, p.spec.Target, source, units[i].Noise)
		if err != nil {
			c.Errors = append(c.Errors, p.mask(d.Source+": "+err.Error()))
		}
		if c.Resources, known = append(c.Resources, diff...), append(known, units[i].Resources...); diff.Changed() {
			changing = append(changing, i)
		}
	}
	if p.spec.Prune && len(c.Errors) == 0 && c.Content != content(p.Units) {
		for _, id := range departed(p.Inventory, append(known, ids(c.Resources)...)) {
			if arm.IsDisposable(id) {
				c.Resources = append(c.Resources, whatif.Resource{ID: id, Action: whatif.Delete})
			}
		}
	}
	c.Time = time.Now().UTC()
	return c, changing
}

func predict(ctx context.Context, azure *arm.Client, target agentspec.Target, d replacing, noise []string) (whatif.Diff, error) {
	request := request(target, agentstate.Unit{Name: d.Name, Subscription: d.Subscription})
	request.Properties = d.Properties
	changes, err := azure.WhatIf(ctx, request)
	if err != nil {
		return nil, errors.New(d.trace.MaskQuotations(err.Error()))
	}
	return whatif.Read(changes, d, noise), nil
}

func ids(diff whatif.Diff) (all []string) {
	for _, resource := range diff {
		all = append(all, resource.ID)
	}
	return all
}

// without compares IDs as Azure does, whatever the letter case.
func without(all, unwanted []string) []string {
	gone := map[string]bool{}
	for _, id := range unwanted {
		gone[strings.ToLower(id)] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(id string) bool { return gone[strings.ToLower(id)] })
}
