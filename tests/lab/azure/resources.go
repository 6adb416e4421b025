package azure

import (
	"errors"
	"net/http"
	"path"
	"strings"

	"github.com/google/uuid"
)

// Tenant is the tenant of every identity.
const Tenant = "11111111-1111-1111-1111-111111111111"

// carryOut applies the side effects of a write. For a delete, resource is nil.
func (a *ARM) carryOut(r *http.Request, id string, old, resource document) error {
	cluster := a.clusterOf(id)
	switch kind := path.Base(path.Dir(id)); {
	case (kind == "extensions" || kind == "fluxconfigurations") && cluster == nil:
		return errors.New("the cluster was not found")
	case kind == "extensions" && resource == nil && len(a.IDs(cluster.id+"/providers/microsoft.kubernetesconfiguration/fluxconfigurations/")) > 0:
		return errors.New("the extension still has Flux configurations")
	case kind == "extensions":
		return cluster.writeExtension(r.Context(), resource)
	case kind == "fluxconfigurations":
		return cluster.writeConfiguration(r.Context(), r.Method, old, resource)
	case resource == nil:
		return nil
	case kind == "userassignedidentities":
		resource["properties"] = document{"tenantId": Tenant, "clientId": guid("client" + id), "principalId": guid("principal" + id)}
	case kind == "federatedidentitycredentials" && a.stored(path.Dir(path.Dir(id))) == nil:
		return errors.New("the identity was not found")
	case kind == "roleassignments":
		for _, other := range a.IDs(path.Dir(id) + "/") {
			if p, q := at(a.stored(other), "properties"), at(resource, "properties"); other != id && p["principalId"] == q["principalId"] && p["roleDefinitionId"] == q["roleDefinitionId"] {
				return errors.New("RoleAssignmentExists: the role assignment already exists")
			}
		}
	}
	return nil
}

func guid(text string) string { return uuid.NewSHA1(uuid.NameSpaceURL, []byte(text)).String() }

// trusts reports whether the identity with a client ID lets an issuer's source-controller sign in.
func (a *ARM) trusts(clientID any, issuer string) bool {
	for _, id := range a.IDs("/federatedidentitycredentials/") {
		credential := at(a.stored(id), "properties")
		subject, _ := credential["subject"].(string)
		if clientID == guid("client"+path.Dir(path.Dir(id))) && credential["issuer"] == issuer && strings.HasSuffix(subject, ":flux-system:source-controller") {
			return true
		}
	}
	return false
}
