// This program installs Flux on the cluster that kubectl points at, and passes it another stack's
// outputs as values.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	network, err := pulumi.NewStackReference(ctx, "organization/network/"+ctx.Stack(), nil)
	if err != nil {
		return err
	}
	install, err := flux.NewInstall(ctx, "flux", &flux.InstallArgs{Version: "2.9.5"})
	if err != nil {
		return err
	}
	_, err = flux.NewSync(ctx, "platform", &flux.SyncArgs{
		Install:  install,
		BuiltIns: pulumi.StringMap{"cluster_name": pulumi.String(ctx.Stack())},
		Syncs: gitops.Syncs{"platform": {
			Git: &gitops.Git{URL: pulumi.String(config.Require(ctx, "repository")), Branch: "main"},
			Kustomizations: map[string]gitops.Kustomization{
				"infra": {Path: "infra", Prune: true},
				"apps":  {Path: "apps", Prune: true, DependsOn: []string{"infra"}},
			},
			Values: pulumi.Map{
				"account_id": network.GetOutput(pulumi.String("accountId")),
				"vpc_id":     network.GetOutput(pulumi.String("vpcId")),
				"replicas":   pulumi.Int(2),
			},
			Secrets: pulumi.Map{"db_password": network.GetOutput(pulumi.String("dbPassword"))},
		}},
	})
	return err
}
