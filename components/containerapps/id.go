package containerapps

import (
	"fmt"
	"path"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

const (
	environmentType = "Microsoft.App/managedEnvironments"
	inAccount       = "/blobServices/default/containers/"
	inVault         = "/secrets/"
)

// normalID takes the ID of a resource or, with a way in, of one thing in it.
func normalID(resourceType, wayIn string) func(string) (string, error) {
	return func(text string) (string, error) {
		id, err := azure.Parse(text, resourceType)
		switch name, inside := strings.CutPrefix(id.Below, wayIn); {
		case wayIn == inVault && (err != nil || !inside): // the text may be the secret itself
			return "", fmt.Errorf("give a secret's resource ID: /subscriptions/ID/resourceGroups/GROUP/providers/%s/VAULT/secrets/NAME", resourceType)
		case err != nil:
			return "", err
		case !inside:
			return "", fmt.Errorf("this is the ID of the whole resource; add %sNAME", wayIn)
		case strings.Contains(name, "/"):
			return "", fmt.Errorf("this is the ID of something further in; remove %s", name[strings.Index(name, "/"):])
		}
		return id.String(), nil
	}
}

func normalGroup(text string) (string, error) {
	target := agentspec.Target{ResourceGroup: text}
	if target.Normalise() != nil {
		return "", fmt.Errorf("%q is not a resource group's ID; give /subscriptions/ID/resourceGroups/NAME", text)
	}
	return target.Group(), nil
}

// cloud has the ends of its services' host names.
type cloud struct{ name, blob, vault string }

func cloudOf(ctx *pulumi.Context) cloud {
	switch name := azurenative.Cloud(ctx); name {
	case "usgovernment":
		return cloud{name, "blob.core.usgovcloudapi.net", "vault.usgovcloudapi.net"}
	case "china":
		return cloud{name, "blob.core.chinacloudapi.cn", "vault.azure.cn"}
	default:
		return cloud{"public", "blob.core.windows.net", "vault.azure.net"}
	}
}

func (c cloud) secretURL(id string) (string, error) {
	id, err := normalID(azure.KeyVault, inVault)(id)
	vault, _ := azure.Parse(id, azure.KeyVault)
	return "https://" + vault.Name + "." + c.vault + vault.Below, err
}

func (c cloud) containerURL(id string) (string, error) {
	id, err := normalID(azure.Storage, inAccount)(id)
	account, _ := azure.Parse(id, azure.Storage)
	return "https://" + account.Name + "." + c.blob + "/" + path.Base(id), err
}
