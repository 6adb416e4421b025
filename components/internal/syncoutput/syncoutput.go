// Package syncoutput collects the outputs of a component's syncs, in the same way for every kind of cluster.
package syncoutput

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/bridge"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// Written is a sync whose resources are registered.
type Written struct {
	// Sync has its defaults filled in.
	gitops.Sync
	// Location says where its values would be.
	Location bridge.Location
	// ObjectNames and Revisions hold each kustomization's name in the cluster, and its applied revision.
	ObjectNames map[string]string
	Revisions   pulumi.StringMap
	// Resources are those that the outputs depend on.
	Resources []pulumi.Resource
}

// Collect returns the outputs of syncs, which are given by name. It returns none while a fleet only renders the resources.
func Collect(ctx *pulumi.Context, syncs map[string]Written) gitops.Outputs {
	if fleetstack.IsRendering(ctx.Context()) {
		return gitops.Outputs{}
	}
	revisions := pulumi.StringMapMap{}
	objects := map[string]gitops.Objects{}
	for name, w := range syncs {
		revisions[name] = w.Revisions
		objects[name] = w.objects(ctx)
	}
	return gitops.Outputs{AppliedRevisions: revisions.ToStringMapMapOutput(), Objects: objects}
}

func (w Written) objects(ctx *pulumi.Context) gitops.Objects {
	where := w.Location
	if !bridge.IsUsed(w.Values, w.Secrets, w.HelmValues) {
		where = bridge.Location{}
	}
	if len(w.HelmValues) == 0 {
		where.HelmValuesName = ""
		where.HelmValuesKey = ""
	}
	// Unlike the resources' own outputs, these are known in a preview.
	afterResources := func(known pulumi.Output) pulumi.Output {
		return pulumi.OutputWithDependencies(ctx.Context(), known, w.Resources...)
	}
	text := func(text string) pulumi.StringOutput {
		return afterResources(pulumi.String(text).ToStringOutput()).(pulumi.StringOutput)
	}
	return gitops.Objects{
		Namespace: text(w.Namespace), SourceKind: text(w.SourceKind()), Source: text(w.ObjectName),
		Kustomizations: afterResources(pulumi.ToStringMap(w.ObjectNames).ToStringMapOutput()).(pulumi.StringMapOutput),
		ValuesKind:     text(where.ValuesKind), Values: text(where.ValuesName), Secrets: text(where.SecretsName),
		HelmValues: text(where.HelmValuesName), HelmValuesKey: text(where.HelmValuesKey),
	}
}
