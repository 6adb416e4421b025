package aks

import (
	"crypto/sha256"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

// After a crash, or with a new state, the identity and its credentials may exist without being in the stack. This file
// says which of them are ours to adopt.

// clusterHash stands for a cluster's ID where that is too long.
func clusterHash(cluster azure.ID) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(cluster.String())))
}

// credentialName includes a hash of the cluster's ID, which lets clusters share an identity.
func credentialName(cluster azure.ID, controller string) string {
	return controller + "-" + clusterHash(cluster)
}

func subjectOf(controller string) string {
	return "system:serviceaccount:" + fluxNamespace + ":" + controller
}

// owner returns the owner tag of a cluster's identity. It names no fleet, because another fleet's state may take the cluster over.
func (r *registrar) owner(cluster azure.ID) string {
	if r.providerArgs.Fleet != nil {
		return "fleet cluster " + clusterHash(cluster)
	}
	return azurenative.StackOwner(r.ctx) + " cluster " + clusterHash(cluster)
}

func credentialOf(identity, cluster azure.ID, controller string) azurenative.Resource {
	name := credentialName(cluster, controller)
	return azurenative.Resource{
		Token: credentialToken, ID: identity.String() + "/federatedIdentityCredentials/" + name,
		Args: map[string]any{"resourceGroupName": identity.Group, "resourceName": identity.Name, "federatedIdentityCredentialResourceName": name},
	}
}

// foundCredential leaves out the issuer, which changes if a cluster is rebuilt.
type foundCredential struct{ Subject string }

// hasOurCredential reports whether an identity has a credential that fluxfleet made for the cluster.
func (r *registrar) hasOurCredential(identity azure.ID, _ string) (bool, error) {
	text, _, err := ownership.Await[string](r.ctx, r.uncheckedID)
	if err != nil {
		return false, err
	}
	cluster, _ := azure.ParseCluster(text) // it is normalised
	for _, controller := range []string{sourceController, kustomizeController, imageReflector, imageAutomation, "helm-controller", "notification-controller"} {
		var found foundCredential
		exists, err := r.provider.Find(credentialOf(identity, cluster, controller), &found)
		if err != nil {
			return false, err
		}
		if exists && found.Subject == subjectOf(controller) {
			return true, nil
		}
	}
	return false, nil
}

func (r *registrar) adoptCredential(component string, identity userAssignedIdentity, controller string) pulumi.ResourceOption {
	describe := func(known []string) azurenative.Resource {
		id, _ := azure.Parse(known[0], azure.Identity) // both are normalised
		cluster, _ := azure.ParseCluster(known[1])
		return credentialOf(id, cluster, controller)
	}
	return azurenative.Adopt(identity.provider, component+"/"+controller, pulumi.StringArray{identity.id, r.id}, describe, func(_ []string, found foundCredential) error {
		if found.Subject != subjectOf(controller) {
			return fmt.Errorf("it trusts %s, so fluxfleet did not make it; delete it, or use another identity", found.Subject)
		}
		return nil
	})
}
