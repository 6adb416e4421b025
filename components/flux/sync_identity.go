package flux

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Identity is a service account that is bound to a cloud identity. Flux signs in as it for the syncs
// of one namespace, in place of its controllers' own.
type Identity struct {
	// ServiceAccountName names the account, which is made.
	ServiceAccountName string
	// Annotations bind it, as the cloud wants.
	Annotations pulumi.StringMap
}

// objects lets the controllers ask for the account's tokens, which from Flux 2.10 on they may not by default.
func (i Identity) objects(namespace string, install *InstallArgs) []object {
	const rbac = "rbac.authorization.k8s.io"
	account := newObject("v1", "ServiceAccount", namespace, i.ServiceAccountName)
	merge(account, i.Annotations, "metadata", "annotations")
	role := newObject(rbac+"/v1", "Role", namespace, fluxapi.TokenRole(i.ServiceAccountName))
	role.add("rules", map[string]any{
		"apiGroups": []string{""}, "resources": []string{"serviceaccounts/token"}, "resourceNames": []string{i.ServiceAccountName}, "verbs": []string{"create"},
	})
	binding := newObject(rbac+"/v1", "RoleBinding", namespace, role.name())
	binding.at("roleRef").set("apiGroup", rbac).set("kind", "Role").set("name", role.name())
	for _, c := range []Controller{SourceController, KustomizeController, ImageReflectorController, ImageAutomationController} {
		if install.Runs(c) {
			binding.add("subjects", map[string]any{"kind": "ServiceAccount", "name": string(c), "namespace": install.namespace()})
		}
	}
	return []object{account, role, binding}
}

// identity returns the name of the account that the sync signs in as, or nothing.
func (w *syncWriter) identity() string { return w.args.Identities[w.Namespace].ServiceAccountName }
