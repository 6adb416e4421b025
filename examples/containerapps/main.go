// This program deploys an agent to each of two Container Apps environments. Both pull the folder apps. prod
// deploys a commit once it has been healthy in dev for an hour and someone has approved it.
package main

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/containerapps"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	settings := config.New(ctx, "")
	argsOf := func(name string, replicas int) *containerapps.AgentArgs {
		environment := pulumi.String(settings.Require(name + "Environment"))
		return &containerapps.AgentArgs{
			Environment:   environment,
			ResourceGroup: pulumi.String(settings.Require(name + "ResourceGroup")),
			Image:         pulumi.String(settings.Require("image")),
			Users:         settings.RequireSecret("users"),
			Git:           containerapps.Git{URL: pulumi.String(settings.Require("repository")), Path: "apps"},
			// Any output can go here, of this stack or of another.
			Parameters: pulumi.Map{"environmentId": environment, "replicas": pulumi.Int(replicas), "apiKey": settings.RequireSecret("apiKey")},
			Prune:      true,
		}
	}
	dev, err := containerapps.NewAgent(ctx, "dev", argsOf("dev", 1))
	if err != nil {
		return err
	}
	args := argsOf("prod", 3)
	args.PromoteFrom, args.Soak, args.Approval = dev.Promotion, time.Hour, true
	prod, err := containerapps.NewAgent(ctx, "prod", args)
	if err != nil {
		return err
	}
	ctx.Export("pages", pulumi.StringMap{"dev": dev.URL, "prod": prod.URL})
	// For Azure DevOps, add these to the organisation, with permission to read the repository.
	ctx.Export("principalIds", pulumi.StringArray{dev.PrincipalID, prod.PrincipalID})
	return nil
}
