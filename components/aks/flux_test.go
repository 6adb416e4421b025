package aks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

const (
	inGroup    = "/subscriptions/sub/resourceGroups/prod/providers/"
	cluster    = inGroup + "Microsoft.ContainerService/managedClusters/us"
	devOps     = "https://dev.azure.com/acme/p/_git/platform"
	getCluster = "azure-native:containerservice:getManagedCluster"
)

type kustomizations = map[string]gitops.Kustomization

func text(s string) pulumi.String { return pulumi.String(s) }

func setting(key string) string { return `configurationSettings["` + key + `"]` }

// program has one sync, platform, from Azure DevOps, until change says otherwise.
func program(change func(*aks.FluxArgs, *gitops.Sync)) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		sync := gitops.Sync{Git: &gitops.Git{URL: text(devOps)}, Kustomizations: kustomizations{"apps": {Path: "apps"}}}
		args := &aks.FluxArgs{Cluster: text(cluster), Syncs: gitops.Syncs{}}
		change(args, &sync)
		args.Syncs["platform"] = sync
		_, err := aks.NewFlux(ctx, "prod", args)
		return err
	}
}

func run(t *testing.T, change func(*aks.FluxArgs, *gitops.Sync)) *fluxtest.Stack {
	t.Helper()
	stack := fluxtest.Run(t, program(change))
	checkBodies(t, stack)
	return stack
}

// checkBodies validates the request bodies against Microsoft's types, if those are available.
func checkBodies(t *testing.T, stack *fluxtest.Stack) {
	t.Helper()
	dir := os.Getenv("FLUXFLEET_CONFORMANCE_DIR")
	if dir == "" {
		return
	}
	types := &azure.Types{Dir: filepath.Join(dir, "arm-flux")}
	for _, r := range append(stack.OfType("Extension"), stack.OfType("FluxConfiguration")...) {
		version := "2024-11-01"
		if strings.Contains(r.Type, "/v20250401:") {
			version = "2025-04-01"
		}
		if kind := r.Type[strings.LastIndex(r.Type, ":")+1:]; strings.HasPrefix(r.Type, "azure-native") {
			assert.NoError(t, types.Check(strings.ToLower(kind)+"s", version, bodyOf(r)), r)
		}
	}
}

func bodyOf(r *fluxtest.Resource) map[string]any {
	properties := r.Get("").(map[string]any)
	body := map[string]any{"properties": properties}
	if properties["identity"] != nil {
		body["identity"] = properties["identity"]
	}
	for _, key := range []string{"identity", "resourceGroupName", "clusterRp", "clusterResourceName", "clusterName", "extensionName", "fluxConfigurationName"} {
		delete(properties, key)
	}
	return body
}

func TestAnAzureDevOpsSourceGetsAWorkloadIdentity(t *testing.T) {
	for url, want := range map[pulumi.StringInput]string{
		text("https://acme@dev.azure.com/acme/My%20Project/_git/r"): "https://dev.azure.com/acme/My%20Project/_git/r",
		text("https://Acme.visualstudio.com/p/_git/r"):              "https://acme.visualstudio.com/p/_git/r",
		text(devOps).ToStringOutput():                               devOps,
	} {
		stack := run(t, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Git.URL = url })
		credential, extension, configuration := stack.Resource("FederatedIdentityCredential", ""), stack.Resource("Extension", ""), stack.Resource("FluxConfiguration", "")
		assert.Equal(t, "system:serviceaccount:flux-system:source-controller", credential.Get("subject"))
		assert.Equal(t, "https://oidc.example.com/", credential.Get("issuer"))
		assert.Equal(t, map[string]any{
			"workloadIdentity.enable": "true", "workloadIdentity.azureClientId": "client-of-us-flux", "workloadIdentity.azureTenantId": "tenant",
		}, extension.Get("configurationSettings"), "and the default controllers are left on")
		assert.Subset(t, configuration.Get("gitRepository"), map[string]any{"url": want, "provider": "Azure"})
		assert.Equal(t, "GitRepository", configuration.Get("sourceKind"))
		assert.Nil(t, configuration.Get("configurationProtectedSettings"))
		assert.Nil(t, configuration.Get("kustomizations.apps.postBuild"), "an empty one is left out")
		assert.True(t, credential.After(stack.Resource("UserAssignedIdentity", "")) && extension.After(credential) && configuration.After(extension))
		assert.Empty(t, stack.OfType("RoleAssignment"))
	}
}

func TestTheIDGivesSubscriptionGroupAndKindInAnyLetterCase(t *testing.T) {
	extension := run(t, func(a *aks.FluxArgs, _ *gitops.Sync) { a.Cluster = text(strings.ToUpper(cluster)) }).Resource("Extension", "")
	assert.Subset(t, extension.Get(""), map[string]any{"resourceGroupName": "prod", "clusterRp": "Microsoft.ContainerService", "clusterResourceName": "managedClusters", "clusterName": "us"})
	assert.Equal(t, "sub", extension.Provider.Get("subscriptionId"))
	assert.Nil(t, extension.Get("identity"))

	extension = run(t, func(a *aks.FluxArgs, _ *gitops.Sync) {
		a.Cluster = text(inGroup + "microsoft.kubernetes/connectedclusters/edge")
	}).Resource("Extension", "")
	assert.Equal(t, "connectedClusters", extension.Get("clusterResourceName"))
	assert.Equal(t, "SystemAssigned", extension.Get("identity.type"))
}

func TestTheExtensionsTypedFields(t *testing.T) {
	extension := run(t, func(a *aks.FluxArgs, _ *gitops.Sync) {
		a.Extension = aks.ExtensionSettings{
			Version: "1.24.1", MultiTenancy: new(false), WorkloadIdentity: aks.WorkloadIdentity{TenantID: text("the-organisations")},
			Controllers: map[string]aks.ControllerSettings{"source-controller": {LogLevel: "debug", Limits: map[string]string{"memory": "2Gi"}}},
			Settings:    pulumi.StringMap{"helm-controller.detectDrift": text("true")},
		}
	}).Resource("Extension", "")
	assert.Equal(t, false, extension.Get("autoUpgradeMinorVersion"))
	assert.Subset(t, extension.Get("configurationSettings"), map[string]any{
		"multiTenancy.enforce": "false", "source-controller.log-level": "debug", "source-controller.resources.limits.memory": "2Gi", "helm-controller.detectDrift": "true",
	})
	assert.Equal(t, "the-organisations", extension.Get(setting("workloadIdentity.azureTenantId")))
}

func TestRolesAreNarrowAndWritesAreSerial(t *testing.T) {
	const vault, registry = inGroup + "Microsoft.KeyVault/vaults/v/keys/sops", "/subscriptions/hub/resourceGroups/shared/providers/Microsoft.ContainerRegistry/registries/central"
	stack := run(t, func(a *aks.FluxArgs, s *gitops.Sync) {
		a.Access = aks.Access{KeyVault: pulumi.StringArray{text(vault)}, ACR: pulumi.StringArray{text(registry), text(strings.ToUpper(registry)).ToStringOutput()}}
		a.Syncs["central"] = gitops.Sync{OCI: &gitops.OCI{URL: text("oci://central.azurecr.io/a")}, Kustomizations: s.Kustomizations}
		a.Syncs["local"] = gitops.Sync{OCI: &gitops.OCI{URL: text("oci://local.azurecr.io/a")}, Kustomizations: s.Kustomizations}
		a.Syncs["blob"] = gitops.Sync{AzureBlob: &gitops.AzureBlob{URL: text("https://store.blob.core.windows.net"), Container: text("c")}, Kustomizations: s.Kustomizations}
	})
	roles := map[any]any{}
	for _, assignment := range stack.OfType("RoleAssignment") {
		roles[assignment.Get("scope")] = filepath.Base(assignment.Get("roleDefinitionId").(string))
		assert.True(t, stack.Resource("Extension", "").After(assignment))
	}
	assert.Equal(t, map[any]any{
		vault: "12338af0-0e69-4776-bea7-57ae8d297424", registry: "7f951dda-4ed3-4680-a7ca-43fe172d538d",
		inGroup + "Microsoft.ContainerRegistry/registries/local":                              "7f951dda-4ed3-4680-a7ca-43fe172d538d",
		inGroup + "Microsoft.Storage/storageAccounts/store/blobServices/default/containers/c": "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1",
	}, roles)
	assert.Equal(t, true, stack.Resource("FluxConfiguration", "local").Get("ociRepository.useWorkloadIdentity"))
	assert.Nil(t, stack.Resource("FluxConfiguration", "blob").Get("azureBlob.managedIdentity"), "a client ID there would select a node's identity")
	for _, serial := range [][]*fluxtest.Resource{stack.OfType("FederatedIdentityCredential"), stack.OfType("FluxConfiguration")} {
		require.Greater(t, len(serial), 1)
		for i := 1; i < len(serial); i++ {
			assert.True(t, serial[i].After(serial[i-1]), "%s after %s", serial[i], serial[i-1])
		}
	}
}

func TestNoIdentityIsMadeWhereNoneIsNeededOrOneIsGiven(t *testing.T) {
	stack := run(t, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Git.URL = text("https://github.com/acme/public") })
	assert.Empty(t, stack.OfType("UserAssignedIdentity"))
	assert.Nil(t, stack.Resource("FluxConfiguration", "").Get("gitRepository.provider"))

	stack = run(t, func(a *aks.FluxArgs, _ *gitops.Sync) {
		a.Identity.ID = text("/subscriptions/hub/resourceGroups/ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/shared")
	})
	assert.Empty(t, stack.OfType("UserAssignedIdentity"))
	assert.Equal(t, "hub", stack.Resource("FederatedIdentityCredential", "").Provider.Get("subscriptionId"))
	assert.Equal(t, "client-of-shared", stack.Resource("Extension", "").Get(setting("workloadIdentity.azureClientId")))
}

func TestAPruningConfigurationIsRetainedWithItsExtension(t *testing.T) {
	for _, c := range []struct{ prune, deleteWorkloads, retained bool }{{false, false, false}, {true, false, true}, {true, true, false}} {
		stack := run(t, func(_ *aks.FluxArgs, s *gitops.Sync) {
			s.Kustomizations, s.DeleteWorkloads = kustomizations{"apps": {Prune: c.prune}}, c.deleteWorkloads
		})
		assert.Equal(t, c.retained, stack.Resource("FluxConfiguration", "").Retained, c)
		assert.Equal(t, c.retained, stack.Resource("Extension", "").Retained, c)
	}
}

func TestInvalidChangesAreRejectedBeforeAnyWrite(t *testing.T) {
	type answers = map[string]map[string]any
	const getConfiguration, getExtension = "azure-native:kubernetesconfiguration/v20241101:getFluxConfiguration", "azure-native:kubernetesconfiguration/v20241101:getExtension"
	pruning := answers{getConfiguration: {"namespace": "flux-system", "scope": "cluster", "kustomizations": map[string]any{"apps": map[string]any{"prune": true}}}}
	same := func(*aks.FluxArgs, *gitops.Sync) {}
	for want, c := range map[string]struct {
		azure  answers
		change func(*aks.FluxArgs, *gitops.Sync)
	}{
		"--enable-managed-identity":              {answers{getCluster: {"servicePrincipalProfile": map[string]any{"clientId": "an-app"}}}, same},
		"--enable-oidc-issuer --enable-workload": {answers{getCluster: {"oidcIssuerProfile": map[string]any{"issuerURL": "https://i"}}}, same},
		"replaces the configuration":             {pruning, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Namespace = "other" }},
		"removing it would delete its workloads": {pruning, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Kustomizations = kustomizations{"web": {}} }},
		"has no workload identity":               {answers{getExtension: {}}, func(a *aks.FluxArgs, _ *gitops.Sync) { a.Extension.Existing = true }},

		"extension.version: version 1.13.1 of the extension cannot": {nil, func(a *aks.FluxArgs, _ *gitops.Sync) { a.Extension.Version = "1.13.1" }},
		"cluster: \"us\" is not the right kind of resource ID":      {nil, func(a *aks.FluxArgs, _ *gitops.Sync) { a.Cluster = text("us") }},
		"which is over 63 characters":                               {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.ObjectName = strings.Repeat("a", 59) }},
		"begin the name with platform-":                             {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Kustomizations = kustomizations{"a": {ObjectName: "b"}} }},
		"configurations.team.scope: scope: namespace would not confine team": {nil, func(a *aks.FluxArgs, s *gitops.Sync) {
			a.Syncs["team"] = *s
			a.Configurations = map[string]aks.ConfigurationSettings{"team": {Scope: "namespace"}}
		}},
		"kustomizations: a name is missing":  {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Kustomizations = kustomizations{"": {}} }},
		"ARM requires at least one":          {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Kustomizations = kustomizations{} }},
		"ARM cannot express targetNamespace": {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Kustomizations = kustomizations{"a": {TargetNamespace: "b"}} }},
		"values.httpsKey: on AKS the values": {nil, func(_ *aks.FluxArgs, s *gitops.Sync) { s.Values = pulumi.Map{"httpsKey": text("x")} }},
		"other credentials are given too": {nil, func(_ *aks.FluxArgs, s *gitops.Sync) {
			s.Git.Provider, s.Git.Username, s.Git.Password = "azure", text("a"), text("b")
		}},
		"would be named flux-system/platform-a-b": {nil, func(a *aks.FluxArgs, s *gitops.Sync) {
			s.Kustomizations, a.Syncs["platform-a"] = kustomizations{"a-b": {}}, gitops.Sync{Git: s.Git, Kustomizations: kustomizations{"b": {}}}
		}},
	} {
		stack, err := fluxtest.Options{Outputs: c.azure}.Try(t, program(c.change))
		assert.ErrorContains(t, err, want)
		for _, r := range stack.Resources {
			assert.NotContains(t, r.Type, "azure-native:", want)
		}
	}
}

func TestIdentityAndExtensionWorkWithoutNewFlux(t *testing.T) {
	stack := fluxtest.Run(t, func(ctx *pulumi.Context) error {
		identity, err := aks.NewIdentity(ctx, "id", &aks.IdentityArgs{Cluster: text(cluster), Controllers: []string{"source-controller"}})
		require.NoError(t, err)
		_, err = aks.NewExtension(ctx, "flux", &aks.ExtensionArgs{Cluster: text(cluster), ExtensionSettings: aks.ExtensionSettings{
			WorkloadIdentity: aks.WorkloadIdentity{ClientID: identity.ClientID, TenantID: identity.TenantID},
		}})
		return err
	})
	assert.Equal(t, "client-of-us-flux", stack.Resource("azure-native:kubernetesconfiguration/v20241101:Extension", "").Get(setting("workloadIdentity.azureClientId")))
	assert.Len(t, stack.OfType("FederatedIdentityCredential"), 1)
}

func TestAnErrorDoesNotQuoteASecretOutput(t *testing.T) {
	secret := pulumi.ToSecret(text("hunter2")).(pulumi.StringOutput)
	for name, change := range map[string]func(*aks.FluxArgs, *gitops.Sync){
		"the cluster":  func(a *aks.FluxArgs, _ *gitops.Sync) { a.Cluster = secret },
		"the identity": func(a *aks.FluxArgs, _ *gitops.Sync) { a.Identity.ID = secret },
		"a registry":   func(a *aks.FluxArgs, _ *gitops.Sync) { a.Access.ACR = pulumi.StringArray{secret} },
	} {
		_, err := fluxtest.Options{}.Try(t, program(change))
		require.ErrorContains(t, err, "[secret] is not the right kind of resource ID", name)
		assert.NotContains(t, err.Error(), "hunter2", name)
	}
}
