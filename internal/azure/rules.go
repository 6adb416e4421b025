package azure

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fluxfleet/fluxfleet/internal/address"
)

var (
	devOpsHost   = regexp.MustCompile(`^(dev\.azure\.com|[\w-]+\.visualstudio\.com)$`)
	registryHost = regexp.MustCompile(`^([a-z0-9]+)(?:-[a-z0-9]+)?\.azurecr\.(?:io|us|cn)$`)
	blobHost     = regexp.MustCompile(`^([a-z0-9]+)\.blob\.core\.`)
)

// IsDevOps reports whether a normalised Git URL is an Azure DevOps HTTPS URL, which accepts a managed identity.
func IsDevOps(url string) bool {
	return strings.HasPrefix(url, "https://") && devOpsHost.MatchString(address.Host(url))
}

// RegistryOf returns the name of the Azure container registry in a normalised URL, or "" if there is none.
func RegistryOf(url string) string { return nameIn(registryHost, url) }

// AccountOf returns the name of the storage account in a normalised URL, or "" if there is none.
func AccountOf(url string) string { return nameIn(blobHost, url) }

func nameIn(host *regexp.Regexp, url string) string {
	if parts := host.FindStringSubmatch(address.Host(url)); parts != nil {
		return parts[1]
	}
	return ""
}

// Cluster holds the cluster properties that Flux depends on. ARM and Pulumi both use these field names.
type Cluster struct {
	ServicePrincipalProfile struct {
		ClientID string `json:"clientId"`
	} `json:"servicePrincipalProfile"`
	OIDCIssuerProfile struct {
		IssuerURL string `json:"issuerURL"` // issuerUrl on Arc, which decodes the same
	} `json:"oidcIssuerProfile"`
	SecurityProfile struct {
		WorkloadIdentity struct {
			Enabled bool `json:"enabled"`
		} `json:"workloadIdentity"`
	} `json:"securityProfile"`
}

// Check returns an error if the cluster cannot run the Flux extension, or lacks workload identity when that is needed.
func (c Cluster) Check(id ID, needsIdentity bool) error {
	update := fmt.Sprintf("az aks update -g %s -n %s", id.Group, id.Name)
	if id.Type == Arc {
		update = strings.Replace(update, "aks", "connectedk8s", 1)
	}
	usesServicePrincipal := !slices.Contains([]string{"", "msi"}, c.ServicePrincipalProfile.ClientID)
	hasWorkloadIdentity := c.OIDCIssuerProfile.IssuerURL != "" && c.SecurityProfile.WorkloadIdentity.Enabled
	switch {
	case usesServicePrincipal:
		return fmt.Errorf("the cluster runs on a service principal, and the Flux extension needs a managed identity; run `%s --enable-managed-identity`", update)
	case needsIdentity && !hasWorkloadIdentity:
		return fmt.Errorf("Flux needs a workload identity, and the cluster lacks the OIDC issuer or the webhook for one; run `%s --enable-oidc-issuer --enable-workload-identity`", update) //nolint:staticcheck // Flux is a proper name
	}
	return nil
}

// CheckVersion returns an error if a version of the extension is too old for a Git source's provider. It accepts
// a version that is unknown.
func CheckVersion(version, provider string) error {
	// Flux added GitHub Apps in 2.5, which version 1.16 of the extension ships.
	needed := map[string]string{"Azure": "1.14.1", "GitHub": "1.16.0"}[provider]
	installed, err := semver.NewVersion(version)
	canCompare := err == nil && needed != ""
	if canCompare && installed.LessThan(semver.MustParse(needed)) {
		return fmt.Errorf("version %s of the extension cannot sign in with the provider %s; use %s or later", version, provider, needed)
	}
	return nil
}

// ErrNoWorkloadIdentity means that an extension which fluxfleet does not manage has workload identity turned off.
var ErrNoWorkloadIdentity = errors.New("the existing extension has no workload identity; set its workloadIdentity.* settings, or let fluxfleet adopt it")

// Remedy returns advice for a known failure in a message from ARM or from Pulumi's Azure provider, or "" if the
// failure is not known.
func Remedy(message string) string {
	const register = "run `az provider register --namespace Microsoft.KubernetesConfiguration`, wait until it is registered, and try again"
	for _, known := range []struct{ symptom, remedy string }{
		{"MissingSubscriptionRegistration", register},
		{"'puid' or 'altsecid' or 'oid'", "ARM often says this when a resource provider is not registered: " + register},
		{"response from the Agent in time", "check that the cluster's extension agents run, and can reach Azure through its firewall"},
		{"RoleAssignmentExists", "the identity already has this role; set identity.skipRoles, and grant its roles yourself"},
		{"Microsoft.Authorization/roleAssignments/write", "granting roles requires Role Based Access Control Administrator on that resource; or set identity.skipRoles"},
		{"Resource '" + Registry, "the registry is not in the cluster's resource group; list its ID under access.acr"},
		{"Resource '" + Storage, "the account is not in the cluster's resource group; list the container's ID under access.storage"},
		{"AnotherOperationInProgress", "wait for the other operation on this cluster, and try again"},
		{"AADSTS700024", "the OIDC token has expired; sign in with a source that renews it, and check it with `fluxfleet doctor`"},
		{"cannot create already existing resource", "run `fluxfleet import`, or set adopt, to take it over"},
	} {
		if strings.Contains(message, known.symptom) {
			return known.remedy
		}
	}
	if strings.Contains(message, "deadline exceeded") || strings.Contains(message, "timed out") {
		return "ARM did not finish in time; check that Flux's pods can be scheduled and that the cluster can reach Azure, and try again"
	}
	return ""
}

// ErrWouldPrune returns the error for a change that would delete workloads: removing a kustomization that prunes,
// or replacing the configuration that contains it.
func ErrWouldPrune(configuration, kustomization string, replaced bool) error {
	change := "removing it"
	if replaced {
		change = "a new namespace or scope replaces the configuration, which"
	}
	return fmt.Errorf("the kustomization %s of %s prunes, and %s would delete its workloads; "+
		"apply prune: false first, or set deleteWorkloads", kustomization, configuration, change)
}
