package gitops

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
)

// MovedFrom is an option for a component that takes syncs, images or an install over from another
// component of the same stack, which is given by its name. Each object that both describe changes hands
// in Pulumi's state, and is neither deleted nor recreated. Both must reach the cluster through the same
// provider, or this one through a provider of its own. Remove the option after the update.
//
// For a component that is only renamed, use pulumi.Aliases.
func MovedFrom(component string) pulumi.ResourceOption { return ownership.MovedFrom(component) }
