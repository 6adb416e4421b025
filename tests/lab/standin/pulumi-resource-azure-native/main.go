// Command pulumi-resource-azure-native is a stand-in for that provider, for the resources that
// fluxfleet uses. It turns them into requests to the lab's ARM, as the real one does to Azure.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/tests/lab/internal/provider"
)

type properties = provider.Properties

// kind is a type of resource. Its path names the inputs that go into the URL.
type kind struct {
	path, version string
	// top are the inputs beside properties in the body, and replaces those that cannot be updated.
	top, replaces []string
}

const (
	inGroup   = "/subscriptions/{subscriptionId}/resourceGroups/{resourceGroupName}/providers/"
	onCluster = inGroup + "{clusterRp}/{clusterResourceName}/{clusterName}/providers/Microsoft.KubernetesConfiguration/"
	account   = inGroup + "Microsoft.Storage/storageAccounts/{accountName}"
	identity  = inGroup + "Microsoft.ManagedIdentity/userAssignedIdentities/{resourceName}"
)

var kinds = map[string]kind{
	"kubernetesconfiguration/v20241101:Extension":         {onCluster + "extensions/{extensionName}", "2024-11-01", []string{"identity"}, nil},
	"kubernetesconfiguration/v20241101:FluxConfiguration": {onCluster + "fluxConfigurations/{fluxConfigurationName}", "2024-11-01", nil, []string{"scope", "namespace"}},
	"resources:Resource":                                  {inGroup + "{resourceProviderNamespace}/{parentResourcePath}/{resourceType}/{resourceName}", "", nil, nil},
	"managedidentity:UserAssignedIdentity":                {identity, "2023-01-31", []string{"location", "tags"}, []string{"location"}},
	"managedidentity:FederatedIdentityCredential":         {identity + "/federatedIdentityCredentials/{federatedIdentityCredentialResourceName}", "2023-01-31", nil, nil},
	"authorization:RoleAssignment":                        {"{scope}/providers/Microsoft.Authorization/roleAssignments/{roleAssignmentName}", "2022-04-01", nil, []string{"principalId"}},
	"storage:StorageAccount":                              {account, "2022-09-01", []string{"location", "kind", "sku"}, []string{"location"}},
	"storage:BlobContainer":                               {account + "/blobServices/default/containers/{containerName}", "2022-09-01", nil, nil},
	"app/v20240301:ContainerApp":                          {inGroup + "Microsoft.App/containerApps/{containerAppName}", "2024-03-01", []string{"location", "identity"}, []string{"environmentId"}},
	"app/v20240301:ManagedEnvironment":                    {inGroup + "Microsoft.App/managedEnvironments/{environmentName}", "2024-03-01", nil, nil},
	"containerservice:ManagedCluster":                     {inGroup + "Microsoft.ContainerService/managedClusters/{resourceName}", "2023-04-01", nil, nil},
	"kubernetes/v20240715preview:ConnectedCluster":        {inGroup + "Microsoft.Kubernetes/connectedClusters/{clusterName}", "2024-07-15-preview", nil, nil},
}

var parameter = regexp.MustCompile(`\{(\w+)\}`)

func kindOf(token string) kind {
	k := kinds[strings.Replace(strings.TrimPrefix(token, "azure-native:"), ":get", ":", 1)]
	if k.version == "" {
		k.version = arm.ConfigurationVersion
	}
	return k
}

func (k kind) parameters() (names []string) {
	for _, match := range parameter.FindAllStringSubmatch(k.path, -1) {
		names = append(names, match[1])
	}
	return names
}

type azure struct {
	client       *arm.Client
	subscription string
}

func main() {
	log.SetOutput(os.Stderr) // Pulumi's SDK has turned it off
	if os.Getenv(arm.EndpointVariable) == "" {
		log.Fatal("this stand-in works only against the lab's ARM")
	}
	client, err := arm.NewClient()
	if err != nil {
		log.Fatal(err)
	}
	provider.Serve("2.92.3", &azure{client: client})
}

func (a *azure) Configure(settings properties) { a.subscription = settings.Text("subscriptionId") }

func (a *azure) Replaces(token string) []string {
	return append(kindOf(token).parameters(), kindOf(token).replaces...)
}

func (a *azure) idOf(k kind, inputs properties) string {
	return parameter.ReplaceAllStringFunc(strings.Replace(k.path, "{subscriptionId}", a.subscription, 1), func(name string) string {
		return inputs.Text(strings.Trim(name, "{}"))
	})
}

func (a *azure) Write(ctx context.Context, token, id string, inputs properties) (string, properties, error) {
	k := kindOf(token)
	if id == "" {
		id = a.idOf(k, inputs)
		if _, err := a.get(ctx, k, id); err == nil {
			return "", nil, fmt.Errorf("cannot create already existing resource %q", id)
		}
	}
	body, inner := properties{}, properties{}
	for key, value := range inputs {
		if slices.Contains(k.top, key) {
			body[key] = value
		} else if !slices.Contains(k.parameters(), key) {
			inner[key] = value
		}
	}
	body["properties"] = inner
	if identity, _ := body["identity"].(map[string]any); identity["userAssignedIdentities"] != nil {
		byID := properties{} // the provider takes a list, and ARM a map
		for _, id := range identity["userAssignedIdentities"].([]any) {
			byID[id.(string)] = properties{}
		}
		identity["userAssignedIdentities"] = byID
	}
	if version := inputs.Text("apiVersion"); version != "" {
		k.version, body["properties"] = version, inputs["properties"]
	}
	if err := a.client.Write(ctx, http.MethodPut, id, k.version, body); err != nil {
		return "", nil, err
	}
	outputs, err := a.get(ctx, k, id)
	return id, outputs, err
}

// get lifts the properties to the top, as the provider does.
func (a *azure) get(ctx context.Context, k kind, id string) (properties, error) {
	resource, err := arm.Get[properties](ctx, a.client, id, k.version)
	if inner, has := resource["properties"].(map[string]any); has && !strings.Contains(k.path, "{resourceType}") {
		maps.Copy(resource, inner)
		delete(resource, "properties")
	}
	return resource, err
}

func (a *azure) Read(ctx context.Context, token, id string, old properties) (inputs, outputs properties, err error) {
	k := kindOf(token)
	outputs, err = a.get(ctx, k, id)
	if errors.Is(err, arm.ErrNotFound) {
		return nil, nil, nil
	} else if err != nil || len(old) > 0 {
		return old, outputs, err
	}
	// An import: the inputs that matter are those in the ID, and those that would force a replacement.
	pattern := parameter.ReplaceAllString(strings.Replace(k.path, "{parentResourcePath}", "(.+)", 1), "([^/]+)")
	parts := regexp.MustCompile("^" + pattern + "$").FindStringSubmatch(id)
	inputs = properties{}
	for i, name := range k.parameters()[1:] {
		inputs[name] = parts[i+2]
	}
	for _, name := range k.replaces {
		inputs[name] = outputs[name]
	}
	return inputs, outputs, nil
}

func (a *azure) Delete(ctx context.Context, token, id string) error {
	return a.client.Write(ctx, http.MethodDelete, id, kindOf(token).version, nil)
}

// Invoke words an error as the real provider does, since that text is all that a program gets.
func (a *azure) Invoke(ctx context.Context, token string, args properties) (properties, error) {
	id := a.idOf(kindOf(token), args)
	found, err := a.get(ctx, kindOf(token), id)
	refusal, refused := errors.AsType[*arm.Error](err)
	if refused {
		return nil, fmt.Errorf("request failed %s: Status=%d Code=%q Message=%q", id, refusal.Status, refusal.Code, refusal.Message)
	}
	return found, err
}
