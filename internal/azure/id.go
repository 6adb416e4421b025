// Package azure has Azure's resource IDs, host names and validation rules. It makes no network requests.
package azure

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// ID is the ID of a resource or of one of its child resources. Azure ignores letter case, so names are stored
// in lower case: two spellings of one ID must not look like different resources.
type ID struct {
	Subscription, Group string
	// Type is spelt as Azure does, such as Microsoft.ContainerService/managedClusters.
	Type string
	Name string
	// Below is the path of the child resource, such as /keys/sops. It is empty for the resource itself.
	Below string
}

// Resource types.
const (
	AKS      = "Microsoft.ContainerService/managedClusters"
	Arc      = "Microsoft.Kubernetes/connectedClusters"
	Identity = "Microsoft.ManagedIdentity/userAssignedIdentities"
	Registry = "Microsoft.ContainerRegistry/registries"
	Storage  = "Microsoft.Storage/storageAccounts"
	KeyVault = "Microsoft.KeyVault/vaults"
)

var resourceID = regexp.MustCompile(
	`^/?subscriptions/([\w-]+)/resourcegroups/([-\pL\d_.()]+)/providers/([\w.]+/\w+)/(\w[\w.-]*)((?:/\w[\w.-]*)*)/?$`)

// Parse reads a resource ID in any letter case. The resource must be of one of the given types.
func Parse(text string, types ...string) (ID, error) {
	if parts := resourceID.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		for _, t := range types {
			if strings.EqualFold(t, parts[3]) {
				return ID{parts[1], parts[2], t, parts[4], strings.Replace(parts[5], "/blobservices/", "/blobServices/", 1)}, nil
			}
		}
	}
	return ID{}, fmt.Errorf("%q is not the right kind of resource ID; give /subscriptions/ID/resourceGroups/GROUP/providers/%s/NAME", text, types[0])
}

// ParseCluster reads the ID of an AKS or Arc cluster.
func ParseCluster(text string) (ID, error) {
	id, err := Parse(text, AKS, Arc)
	if id.Below != "" {
		return ID{}, errors.New("this is the ID of a resource inside a cluster; end it after the cluster's name")
	}
	return id, err
}

// String returns the ID in Azure's format.
func (id ID) String() string {
	return "/subscriptions/" + id.Subscription + "/resourceGroups/" + id.Group + "/providers/" + id.Type + "/" + id.Name + id.Below
}

// Extensions returns the path of a cluster's collection of extensions.
func (id ID) Extensions() string {
	return id.String() + "/providers/Microsoft.KubernetesConfiguration/extensions"
}

// Configurations returns the path of a cluster's collection of Flux configurations.
func (id ID) Configurations() string {
	return id.String() + "/providers/Microsoft.KubernetesConfiguration/fluxConfigurations"
}
