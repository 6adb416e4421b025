package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/azureflux"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Drift is how one cluster differs from what was last rolled out to it.
type Drift struct {
	// Cluster is its name.
	Cluster string `json:"cluster"`
	// Changes would put it back, in the form of a PlannedCluster's diffs.
	Changes []string `json:"changes,omitempty"`
	// Error says why there is no telling.
	Error string `json:"error,omitempty"`
}

// Drift returns the clusters that were edited by hand, or could not be compared. It changes nothing.
// What this machine is not expected to reach goes to Options.OnEvent, as unchecked.
func (d *Driver) Drift(ctx context.Context) ([]Drift, error) {
	known, err := d.known(ctx)
	if err = cmp.Or(d.fleet.Validate(), err); err != nil {
		return nil, err
	}
	i, sources := &inspector{Driver: d, checkouts: &pin.Checkouts{Env: d.env}}, d.sources()
	defer i.checkouts.Close()
	all := make([]Drift, len(known))
	var work errgroup.Group
	work.SetLimit(lookConcurrency)
	for n, name := range slices.Sorted(maps.Keys(known)) {
		work.Go(func() error {
			all[n].Cluster = name
			c, err := d.contactAt(ctx, known[name].Target, known[name], sources, stacks.Cluster.Resolve)
			if queue := known[name].Target.Queue; err != nil && queue != "" {
				d.tell(Event{Cluster: name, Message: unchecked + "only the workers of task queue " + queue + " reach it"})
				return nil
			}
			if err == nil {
				all[n].Changes, err = i.drift(ctx, c, known[name].Target)
			}
			if err != nil {
				all[n].Error = c.redact(err.Error())
			}
			return nil
		})
	}
	err = cmp.Or(work.Wait(), ctx.Err())
	return slices.DeleteFunc(all, func(d Drift) bool { return len(d.Changes) == 0 && d.Error == "" }), err
}

func (i *inspector) drift(ctx context.Context, c *contact, target *rulebook.Target) ([]string, error) {
	if azure, isAzure := c.cluster.(*azureflux.Cluster); isAzure {
		i.tell(Event{Cluster: target.Cluster, Message: unchecked + "its workloads, since ARM shows only the configurations"})
		return azure.Drift(ctx)
	}
	live, err := diff.NewLive(c.cluster.(hasAPI).Config(), c.mask)
	if err != nil {
		return nil, err
	}
	built, ours, err := i.build(ctx, c.resolved, target)
	if err != nil {
		return nil, err
	}
	if len(built.Failures) > 0 {
		return nil, errors.New("cannot build what it should run: " + built.Failures[0])
	}
	for _, note := range built.Notes {
		i.tell(Event{Cluster: target.Cluster, Message: c.redact(unchecked + note)})
	}
	if c.resolved.ManagesFlux() {
		install, err := c.resolved.Reveal(ctx, fleetstack.Flux)
		if err != nil {
			return nil, err
		}
		ours = append(ours, objectsOf(install)...)
	}
	lines, err := live.Workloads(ctx, built, built)
	if err != nil {
		return nil, err
	}
	deletions, err := live.Deletions(ctx, built, target.SecretUses)
	if err != nil {
		return nil, err
	}
	for _, deletion := range deletions {
		lines = append(lines, deletion.String())
	}
	changes, err := compareOurs(ctx, live, ours)
	lines = append(lines, changes...)
	for n := range lines {
		lines[n] = c.maskValues(lines[n])
	}
	return lines, err
}
