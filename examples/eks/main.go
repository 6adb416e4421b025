// This program makes an EKS cluster pull from ECR and decrypt with KMS, each under a role of its
// own, and creates a role for an add-on that Flux installs.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	setting := func(key string) pulumi.String { return pulumi.String(config.Require(ctx, key)) }
	f, err := eks.NewFlux(ctx, "prod", &eks.FluxArgs{
		Cluster: setting("cluster"),
		Access:  eks.Access{KMS: pulumi.StringArray{setting("sopsKey")}},
		// Manifests annotate the service account with ${external_dns_iam_role_arn}.
		Addons: map[string]eks.Addon{"external-dns": {
			Namespace: "external-dns", ServiceAccount: "external-dns", PolicyARNs: pulumi.StringArray{setting("dnsPolicy")},
		}},
		Syncs: gitops.Syncs{"platform": {
			OCI:            &gitops.OCI{URL: setting("repository"), SemVer: "1.x"},
			Kustomizations: map[string]gitops.Kustomization{"all": {Prune: true}},
		}},
	})
	if err != nil {
		return err
	}
	ctx.Export("sourceRole", f.RoleARN(flux.SourceController))
	return nil
}
