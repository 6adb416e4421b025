package bridge

import (
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Shown returns Plain for a resource that shows each value. In a preview, Plain is unknown as a whole if one value
// is. The result then has Pulumi's mark for an unknown string in that value's place, so it must not be encoded further.
//
// In a fleet it is always Plain, because a rollout's digests are of what it renders in a preview, and must not change.
func (v Values) Shown(ctx *pulumi.Context, inFleet bool) pulumi.StringMapOutput {
	if !ctx.DryRun() || inFleet {
		return v.Plain
	}
	return pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) (pulumi.StringMapOutput, error) {
		known := maps.Clone(v.entries.literals)
		var unknown []string
		var dependencies []pulumi.Resource
		for name, in := range v.unlisted {
			output, isOutput := v.entries.outputs[name]
			if !isOutput {
				continue
			}
			result, err := internals.UnsafeAwaitOutput(ctx.Context(), output)
			if err != nil {
				return pulumi.StringMapOutput{}, err
			}
			dependencies = append(dependencies, result.Dependencies...)
			switch {
			case pulumi.IsSecret(pulumi.ToOutput(in)):
			case result.Known:
				known[name] = result.Value.(entry).text
			default:
				unknown = append(unknown, name, name+fluxapi.JSONSuffix)
			}
		}
		texts, err := withCompanions(known)
		if err != nil {
			return pulumi.StringMapOutput{}, err
		}
		for _, name := range unknown {
			texts[name] = plugin.UnknownStringValue
		}
		return pulumi.OutputWithDependencies(ctx.Context(), pulumi.ToOutput(texts), dependencies...).(pulumi.StringMapOutput), nil
	}).(pulumi.StringMapOutput)
}
