package gitops

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
)

// MovedFrom is a resource option for a component that takes over syncs, images or an install from the named
// component of the same stack. Each object that both describe moves to the new component in Pulumi's state, and is
// neither deleted nor recreated. Both components must use the same provider, or the new one must create its own.
// Remove the option after the update.
//
// For a component that is only renamed, use pulumi.Aliases.
func MovedFrom(component string) pulumi.ResourceOption { return ownership.MovedFrom(component) }
