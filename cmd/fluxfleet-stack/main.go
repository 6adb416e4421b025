// Command fluxfleet-stack is the Pulumi program that `pulumi up` runs in the root project. Each stack
// manages one cluster, which the stack's config describes.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/stacks"
)

func main() { pulumi.Run(stacks.Main) }
