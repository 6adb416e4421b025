package planner

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// checkUnselected validates a cluster that is not in the run. It refuses --from if the cluster is in that wave, and has not
// run its description as it is now.
func (d *draft) checkUnselected(ctx context.Context, name string, c stacks.Cluster) error {
	if err := c.Validate(name); err != nil {
		return err
	}
	if d.request.From != d.promoter.WaveOf(name) || d.request.Hotfix || d.run.Known[name].Promoted == nil {
		return nil
	}
	sources := d.run.Sources
	sources.AllowMissingSecrets = true // whoever promotes need not have the earlier wave's secrets
	whole, err := d.planner.Releases.Migrate(ctx, d.run.Whole[name], sources, d.key)
	if err != nil {
		return err
	}
	if d.run.Whole[name].HasFirstFormat() {
		d.run.Known[name] = (&deployed.Entry{Cluster: whole}).View(d.run.Plan.Scope)
	}
	known := d.run.Known[name]
	if scope := d.run.Plan.Scope; scope != nil {
		promoted, err := d.planner.Releases.Description(ctx, known.Promoted)
		if err != nil {
			return err
		}
		c = narrow(c, promoted, scope)
	}

	r, current, err := d.resolve(ctx, name, c, d.pinner.ValuesOf(known.Promoted.Release, sources))
	if err != nil {
		return err
	}
	if current.Scope == nil {
		if err := d.planner.Releases.DigestControllers(ctx, name, r.Frozen, &current.Release, known.LastWritten()); err != nil {
			return err
		}
	}
	if err := d.planner.Releases.DigestSyncs(ctx, name, r.Frozen, &current.Release, known.LastWritten()); err != nil {
		return err
	}
	current.Revisions = known.Promoted.Revisions
	current.Pins = known.Promoted.Pins
	current.Patches = known.Promoted.Patches
	current.Unpredicted = []desired.Part{desired.SecretPart, desired.ExtraPart}
	if len(known.Unapproved(current.Release)) > 0 {
		return problem.Errorf("its values or settings have changed since wave %s passed; roll them out there first, or add --hotfix and --reason", d.request.From)
	}
	return nil
}
