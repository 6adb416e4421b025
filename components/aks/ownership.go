package aks

import (
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

const credentialToken = "azure-native:managedidentity:FederatedIdentityCredential"

// claim declares to the guard a resource whose ID is a name under a path of the cluster.
func (r *registrar) claim(token, resourceName string, under func(azure.ID) string, name string) pulumi.ResourceOption {
	return r.guard.Claim(ownership.Claim{
		Token: token, Name: resourceName, Movable: true,
		Resembles: func(old ownership.Resource) bool { return strings.EqualFold(path.Base(old.ID), name) },
		IsSame: func(old ownership.Resource) (bool, error) {
			cluster, known, err := r.awaitCluster()
			return known && strings.EqualFold(old.ID, under(cluster)+"/"+name), err
		},
	})
}

// retainGeneric returns the configuration if the state has it only under azure.GenericToken, marked so that the next update drops it
// from the state without deleting it. The caller must then import it. An alias would replace it, because the inputs differ.
func (r *registrar) retainGeneric(resourceName, name string) ([]pulumi.Resource, error) {
	if !r.guard.Checks() { // a fleet's configurations are all retained, and the rollout imports them
		return nil, nil
	}
	held, err := r.guard.Held(azure.GenericToken)
	if err != nil {
		return nil, err
	}
	held = slices.DeleteFunc(held, func(h ownership.Held) bool {
		return h.CurrentName != resourceName || !strings.EqualFold(path.Base(h.ID), name)
	})
	if len(held) != 1 || held[0].Token() != azure.GenericToken {
		return nil, nil
	}
	retained, err := ownership.Retain(r.ctx, held[0], r.options()...)
	return []pulumi.Resource{retained}, err
}

func (r *registrar) claimCredential(component, controller string) pulumi.ResourceOption {
	return r.guard.Claim(ownership.Claim{
		Token: credentialToken, Name: component + "/" + controller,
		Resembles: func(old ownership.Resource) bool { return strings.HasSuffix(old.URN.Name(), "/"+controller) },
		IsSame: func(old ownership.Resource) (bool, error) {
			cluster, known, err := r.awaitCluster()
			return known && path.Base(old.ID) == credentialName(cluster, controller), err
		},
	})
}

func (r *registrar) awaitCluster() (id azure.ID, known bool, err error) {
	text, known, err := ownership.Await[string](r.ctx, r.uncheckedID)
	if err != nil || !known {
		return azure.ID{}, false, err
	}
	id, err = azure.ParseCluster(text)
	return id, true, err
}

// keepExtension retains an extension that an earlier update installed and that is now marked as existing. With
// withIdentity it also retains the extension's identity, and that identity's credentials and role assignments. It
// adds to the component's outputs.
func (r *registrar) keepExtension(name string, withIdentity bool, outputs pulumi.Map) error {
	held, err := r.guard.Held(extensionToken)
	if err != nil {
		return err
	}
	hasExtension := slices.ContainsFunc(held, func(h ownership.Held) bool { return h.Token() == extensionToken })
	if !hasExtension || slices.ContainsFunc(held, func(h ownership.Held) bool { return h.Released }) {
		return nil
	}
	kept := []string{extensionToken}
	if withIdentity {
		kept = append(kept, azurenative.IdentityToken, credentialToken, azurenative.AssignmentToken)
	}
	credentialProvider, err := r.formerCredentialProvider(name, held, withIdentity)
	if err != nil {
		return err
	}

	var retained []pulumi.Resource
	for _, h := range held {
		if !slices.Contains(kept, h.Token()) {
			continue
		}
		provider := r.provider
		if h.Token() == credentialToken {
			provider = credentialProvider
		}
		resource, err := ownership.Retain(r.ctx, h, pulumi.Parent(r.parent), provider.Option())
		if err != nil {
			return err
		}
		retained = append(retained, resource)
	}
	outputs[ownership.ReleasedOutput] = ownership.Released(retained)
	return nil
}

// formerCredentialProvider returns the provider that the held credentials were written with. For an
// identity that was given by its ID, that is one for the identity's own subscription.
func (r *registrar) formerCredentialProvider(name string, held []ownership.Held, needed bool) (*azurenative.Provider, error) {
	hadOwn := slices.ContainsFunc(held, func(h ownership.Held) bool {
		return h.CurrentName == identityProviderName(name) && h.Token() == "pulumi:providers:azure-native"
	})
	credential := slices.IndexFunc(held, func(h ownership.Held) bool { return h.Token() == credentialToken })
	if !needed || !hadOwn || credential < 0 {
		return r.provider, nil
	}
	identity, err := azure.Parse(path.Dir(path.Dir(held[credential].ID)), azure.Identity)
	if err != nil {
		return nil, err
	}
	return r.identityProvider(name, pulumi.String(identity.Subscription).ToStringOutput())
}
