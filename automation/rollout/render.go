package rollout

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Render lists the resources that a rollout would register for the named clusters, or for all. The list is
// the same every time: secrets are masked, and revisions are all zeros. It reads no kubeconfig, cluster, cloud,
// source or state, and needs no secret to be set. It may download the Flux release. So it lacks the clusters that
// clustersFrom reads from stacks, unless the fleet has its lists from Discover already.
func Render(ctx context.Context, f *fleet.Fleet, clusters ...string) ([]stacks.Resource, error) {
	if len(f.Lists()) == 0 {
		var err error
		f, err = f.Discover(ctx, stacks.Sources{Dir: f.Dir})
		if err != nil {
			return nil, err
		}
	}
	if len(clusters) == 0 {
		clusters = f.Names()
	}
	all := []stacks.Resource{}
	err := f.Each(clusters, func(name string, c stacks.Cluster) error {
		sources := stacks.Sources{Dir: f.Dir, AllowMissingSecrets: true}
		if _, err := c.Resolve(ctx, name, sources); err != nil { // pinning would hide an invalid branch or tag
			return err
		}
		r, err := pin.Apply(c, pin.Placeholders(c)).Resolve(ctx, name, sources)
		if err != nil {
			return err
		}
		resources, err := r.Render(ctx, r.Parts()...)
		all = append(all, resources...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
