package aks

import (
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/bridge"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const helmValuesKey = "helm_values"

// protectedSecret returns the name of the Secret in which the extension stores the protected settings.
func (c configurationSpec) protectedSecret() string {
	return fluxapi.ProtectedSettingsSecret(c.ObjectName)
}

// withBuiltIns adds the built-in values that describe the cluster. With a nil registrar they are empty, which is
// enough to validate their names.
func withBuiltIns(r *registrar, given pulumi.StringMap) pulumi.StringMap {
	all := pulumi.StringMap{}
	for name, pick := range map[string]func(azure.ID) string{
		fluxapi.ClusterNameVariable: func(id azure.ID) string { return id.Name },
		"azure_cluster_name":        func(id azure.ID) string { return id.Name },
		"azure_resource_group":      group,
		"azure_subscription_id":     func(id azure.ID) string { return id.Subscription },
	} {
		all[name] = pulumi.String("")
		if r != nil {
			all[name] = r.fromID(pick)
		}
	}
	maps.Copy(all, given)
	return all
}

func (c configurationSpec) valuesLocation() bridge.Location {
	secret := c.protectedSecret()
	return bridge.Location{ValuesKind: "Secret", ValuesName: secret, SecretsName: secret, HelmValuesName: secret, HelmValuesKey: helmValuesKey}
}

func (c configurationSpec) values() bridge.Values {
	return bridge.New(c.Values, c.Secrets, c.HelmValues, c.builtIns, c.valuesLocation())
}

// protectedSettings are sent with every write, since ARM removes any setting that a write omits.
func (c configurationSpec) protectedSettings(credentials pulumi.StringMap, values bridge.Values) pulumi.StringMapInput {
	given := pulumi.StringMap{}
	maps.Copy(given, credentials)
	maps.DeleteFunc(given, func(_ string, in pulumi.StringInput) bool { return in == nil })
	if len(c.HelmValues) > 0 {
		given[helmValuesKey] = bridge.Helm(c.HelmValues)
	}
	parts := pulumi.StringMapArray{given}
	if values.Used {
		parts = append(parts, values.Plain, values.Secret)
	} else if len(given) == 0 {
		return nil
	}
	return input.Secret(parts.ToStringMapArrayOutput().ApplyT(func(parts []map[string]string) (map[string]string, error) {
		all := map[string]string{}
		size := 0
		for _, part := range parts {
			for key, text := range part {
				all[key] = encode(text)
				size += len(key) + len(text)
			}
		}
		return all, bridge.CheckSize("the values, secrets and Helm values, which on AKS share one Secret,", size)
	}).(pulumi.StringMapOutput))
}

// postBuild never contains a secret, because ARM shows it to every reader. shown returns values.Shown, which the
// sync's kustomizations share.
func (c configurationSpec) postBuild(k gitops.Kustomization, values bridge.Values, shown func() pulumi.StringMapOutput) (build postBuild) {
	if len(k.Values) > 0 {
		build.Substitute = pulumi.ToStringMap(k.Values)
	}
	if values.Used && *k.Substitute {
		build.SubstituteFrom = []substituteFrom{{"Secret", c.protectedSecret(), new(false)}}
		build.Substitute = shown().ApplyT(func(plain map[string]string) map[string]string {
			inline := maps.Clone(plain)
			maps.DeleteFunc(inline, func(_, text string) bool { return text == "" }) // the Secret has them
			maps.Copy(inline, k.Values)
			if c.fleet != nil {
				inline[fluxapi.ValuesTokenVariable] = c.fleet.ValuesToken
			}
			return inline
		}).(pulumi.StringMapOutput)
	}
	for _, from := range k.SubstituteFrom {
		build.SubstituteFrom = append(build.SubstituteFrom, substituteFrom{from.Kind, from.Name, &from.Optional})
	}
	return build
}
