package ownership

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// refusedProviderToken is the type of an empty resource that says that a provider was refused when it was new. The next
// update that succeeds removes it.
const refusedProviderToken = "fluxfleet:flux:RefusedProvider"

// withProviderOutput adds the given provider's URN to the component's outputs. Without a preview, Pulumi saves a provider
// that the program declares even if the component refuses it, so the next update could not tell which one wrote the objects.
func (s *scope) withProviderOutput(outputs pulumi.Map) pulumi.Map {
	if !s.checks || !s.writesObjects || s.givenProvider() == nil {
		return outputs
	}
	all := pulumi.Map{providerOutput: s.givenProvider().URN()}
	maps.Copy(all, outputs)
	return all
}

// markRefusedProvider records that the given provider wrote none of the objects, if it is new and the component's state
// is from before providerOutput. It returns once Pulumi has saved that.
func (s *scope) markRefusedProvider(previous []Resource, component resource.URN) error {
	hasRecord := slices.ContainsFunc(previous, func(r Resource) bool { return r.URN == component && r.Provider != "" })
	if hasRecord || s.ctx.DryRun() || s.givenProvider() == nil {
		return nil
	}
	urn, _, err := Await[pulumi.URN](s.ctx, s.givenProvider().URN())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(previous, func(r Resource) bool { return r.URN == resource.URN(urn) }) {
		return nil
	}
	name := refusedProviderName(resource.URN(urn))
	if _, isMarked := s.update.declared.LoadOrStore(resourceKey{refusedProviderToken, name}, true); isMarked {
		return nil // by another component with the same provider
	}
	mark := new(pulumi.ResourceState)
	err = s.ctx.RegisterComponentResource(refusedProviderToken, name, mark)
	if err != nil {
		return err
	}
	_, _, err = Await[pulumi.URN](s.ctx, mark.URN())
	return err
}

// wasRefused reports whether markRefusedProvider has marked a provider.
func wasRefused(previous []Resource, provider resource.URN) bool {
	name := refusedProviderName(provider)
	return slices.ContainsFunc(previous, func(r Resource) bool { return r.Token() == refusedProviderToken && r.URN.Name() == name })
}

// refusedProviderName has a hash, because providers under different parents can have the same name.
func refusedProviderName(provider resource.URN) string {
	return fmt.Sprintf("%s-%.4x", provider.Name(), sha256.Sum256([]byte(provider)))
}
