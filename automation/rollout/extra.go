package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const extraPart fleetstack.Part = "extra"

// allParts are in the order of their removal.
var allParts = []fleetstack.Part{fleetstack.Sync, fleetstack.Flux, extraPart}

// Extra is the caller's own resources for each cluster. They are kept in the stack <cluster>.extra. A plan
// does not predict them. Each of the cluster's steps, but for a rollback's, previews the stack first, and
// a change to its resources or Outputs passes the wave's approval, soak and gates like any other.
type Extra struct {
	// Program registers them, and exports the Outputs. It has the wave's timeout, and if it panics or
	// outlasts that, the cluster fails. A panic inside an ApplyT cannot be caught.
	Program func(ctx *pulumi.Context, cluster string) error
	// Outputs name the exports that become the cluster's values. A secret one stays secret.
	Outputs []string
}

// updateExtra brings the stack up, if the wave admits what that changes.
func (d *deployment) updateExtra(ctx context.Context) error {
	name := d.planned.Cluster
	update := engine.Update{
		Stack: stackName(name, extraPart), Create: true, Timeout: d.wave.Timeout + cloudAllowance,
		Program: func(program *pulumi.Context) error {
			return guard(ctx, d.wave.Timeout, func(context.Context) error { return d.options.Extra.Program(program, name) })
		},
	}
	changes, err := d.engine().Preview(ctx, update)
	if err != nil && !errors.Is(err, engine.ErrNoStack) {
		return err
	}
	if changes || err != nil {
		d.found.Extra = withExtraResources(d.found.Extra, fmt.Sprint("run ", d.run))
		if err := d.admit(ctx); err != nil {
			return err
		}
		if err := d.recordChange(ctx, d.known.Identity, d.known.Kind); err != nil {
			return err
		}
	} else if len(d.options.Extra.Outputs) == 0 {
		return nil
	}
	// With no resource to change, this only stores the outputs, which are admitted with the other values.
	_, err = d.engine().Up(ctx, update)
	return err
}

// withExtra refers to the outputs as to those of any stack.
func (d *Driver) withExtra(c stacks.Cluster, name string) stacks.Cluster {
	if d.options.Extra != nil {
		own := c.Values
		c.Values = pulumi.Map{}
		for _, output := range d.options.Extra.Outputs {
			c.Values[output] = stacks.Reference{Stack: stackName(name, extraPart), Output: output}
		}
		maps.Copy(c.Values, own)
	}
	return c
}
