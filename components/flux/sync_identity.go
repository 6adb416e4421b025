package flux

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Identity is a service account that is bound to a cloud identity. Flux uses it for the syncs
// of one namespace, instead of its controllers' own identity.
type Identity struct {
	// ServiceAccountName is the name of the service account, which is created.
	ServiceAccountName string
	// Annotations bind the account to the cloud identity.
	Annotations pulumi.StringMap
}

// objects returns the service account, and the RBAC objects that let the controllers request its tokens. From Flux
// 2.10 on, they lack that permission by default.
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

// identity returns the name of the service account that the sync authenticates as, or "".
func (w *syncWriter) identity() string { return w.args.Identities[w.Namespace].ServiceAccountName }
