// This program makes an AKS cluster pull from Azure DevOps with a workload identity, and no token.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	flux, err := aks.NewFlux(ctx, "prod", &aks.FluxArgs{
		Cluster: pulumi.String(config.Require(ctx, "cluster")),
		Syncs: gitops.Syncs{"platform": {
			Git:            &gitops.Git{URL: pulumi.String(config.Require(ctx, "repository")), Branch: "main"},
			Kustomizations: map[string]gitops.Kustomization{"apps": {Path: "apps", Prune: true}},
			Values:         pulumi.Map{"replicas": pulumi.Int(3)},
		}},
	})
	if err != nil {
		return err
	}
	// Add this principal to the Azure DevOps organisation, with permission to read the repository.
	ctx.Export("principalId", flux.PrincipalID)
	return nil
}
