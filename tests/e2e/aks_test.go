package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

// azureCluster is a scene's cluster as registered with the lab's ARM, in a resource group of its own.
type azureCluster struct {
	*azure.Cluster
	id, group string
}

func (s *scene) asAKS(cluster string) azureCluster {
	group := "/subscriptions/sub/resourceGroups/" + s.clusters[cluster].Name + "/"
	id := group + "providers/Microsoft.ContainerService/managedClusters/" + cluster
	return azureCluster{s.clusters[cluster].AsAzure(id), id, group}
}

// writes returns the method and the last two parts of the ID of each write so far.
func (c azureCluster) writes() (writes []string) {
	for _, r := range theLab.ARM.Requests(c.group) {
		writes = append(writes, r.Method+" "+path.Base(path.Dir(r.ID))+"/"+path.Base(r.ID))
	}
	return writes
}

// byHand writes as someone else would, with the az command.
func (c azureCluster) byHand(t *testing.T, method, child string, properties map[string]any) {
	client, err := arm.NewClientIn(nil)
	require.NoError(t, err)
	require.NoError(t, client.Write(t.Context(), method, c.id+"/providers/Microsoft.KubernetesConfiguration/"+child, "2024-11-01", map[string]any{"properties": properties}))
}

// publicKeys returns the output of a cluster's sync stack that holds the deploy keys.
func (s *scene) publicKeys(cluster string) map[string]any {
	root := s.syncStack(cluster)[0]
	require.Equal(s.t, "pulumi:pulumi:Stack", root.Type)
	keys, _ := root.Outputs["publicKeys"].(map[string]any)
	return keys
}

// devOpsURL is served to clusters by the lab. Nothing else may fetch it, so runs name their revision,
// and skip the pre-checks, which would fetch it.
func (s *scene) devOpsURL() string { return "https://dev.azure.com/acme/p/_git" + s.repo.Path }

func onAKS(id, git, more string) string {
	return fmt.Sprintf(`name: test
clusters:
  dev:
    aks:
      cluster: %s
    syncs:
      platform:
        git: {%s}
        kustomizations:
          apps: {path: apps, prune: true}
%s`, id, git, more)
}

func TestAKSThroughARMAlone(t *testing.T) {
	s := newScene(t, "dev")
	c := s.asAKS("dev")
	s.env = []string{"DB=marked-secret"}
	s.writeFleet(onAKS(strings.ToUpper(c.id), "url: GIT_URL", `
          old: {path: old, prune: true}
        secrets: {db: {env: DB}}
    values: {account: 007}
`))
	s.push("apps/config.yaml", configMap("app", "all: ${account} ${db}"), "apps/child.yaml", nested("child", "child"),
		"child/config.yaml", configMap("child", "account: ${account_json}"), "old/config.yaml", configMap("old", "a: b"))

	c.Change(map[string]any{"servicePrincipalProfile": map[string]any{"clientId": "an-app"}})
	assert.Regexp(t, `^fleet.yaml:5: .*--enable-managed-identity`, s.exits(2, fluxfleet, "rollout").stderr)
	c.Change(map[string]any{"servicePrincipalProfile": map[string]any{"clientId": "msi"}})
	theLab.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: c.id, Times: 1, Status: 400, Code: "ExtensionOperationFailed", Message: "one of the claims 'puid' or 'altsecid' or 'oid' should be present"})
	assert.Contains(t, s.fleet(1, "rollout").of("dev").Message, "az provider register")

	theLab.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: c.id, Times: 1, Status: 409, Code: "AnotherOperationInProgress"})
	theLab.ARM.Fail(azure.Fault{Method: http.MethodGet, IDPart: c.id, Times: 2, Status: 429, Code: "TooManyRequests"})
	s.rollout()
	assert.Equal(t, "007 marked-secret", s.get("dev", "default/configmap/app", ".data.all"))
	assert.Equal(t, "007", s.get("dev", "default/configmap/child", ".data.account"))
	assert.False(t, s.rollout().of("dev").Changed)

	// Another team adds a sync. It is suspended, because nobody has authorised the deploy key that the cluster generates.
	s.env = nil
	keyed := "      keyed: {suspend: true, follow: true, git: {url: '" + theLab.Git.SSH + "/keyed', knownHosts: {file: known_hosts}}, kustomizations: {apps: {path: apps}}}\n"
	s.write("known_hosts", theLab.Git.KnownHosts)
	s.edit("      platform:\n", keyed+"      platform:\n")
	before := len(c.writes())
	s.rollout("--sync", "keyed")
	assert.Equal(t, []string{"PUT fluxconfigurations/keyed"}, c.writes()[before:])

	// A rotated secret reaches the cluster, and a removed kustomization leaves its workloads running. With --sync, the other
	// configuration is not written, and the stack still has its key.
	keys := s.publicKeys("dev")
	require.Contains(t, keys["keyed"], "ssh-ed25519 ")
	before = len(c.writes())
	s.env = []string{"DB=marked-rotated"}
	s.edit("          old: {path: old, prune: true}\n", "")
	s.rollout("--sync", "platform")
	assert.Equal(t, []string{"PATCH fluxconfigurations/platform", "PUT fluxconfigurations/platform"}, c.writes()[before:])
	assert.Equal(t, keys, s.publicKeys("dev"))
	assert.Equal(t, "007 marked-rotated", s.get("dev", "default/configmap/app", ".data.all"))
	assert.Equal(t, "b", s.get("dev", "default/configmap/old", ".data.a"))
	assert.NotContains(t, s.transcript.String()+s.read(".fluxfleet/.pulumi/stacks/test/dev.sync.json"), "marked-")

	s.push("apps/chart.yaml", helmRelease("chart", "broken"), "apps/charts.yaml", s.publishCharts())
	failed := s.fleet(1, "rollout")
	assert.Contains(t, failed.of("dev").Message, "HelmRelease flux-system/chart is Non-Compliant (InstallFailed)")
	assert.Regexp(t, "not pinned: HelmRelease flux-system/chart, since this kind of cluster takes no patches", failed.Run.Notes)

	// The other team takes its sync back. It lacks the secret of the broken one, which depends on its own in Pulumi's state.
	s.env = nil
	s.edit(keyed, "")
	before = len(c.writes())
	s.fleet(0, "rollback", "--sync", "keyed")
	assert.Equal(t, []string{"DELETE fluxconfigurations/keyed"}, c.writes()[before:])
	assert.Empty(t, s.publicKeys("dev"))
	assert.Len(t, s.stateOf("dev", "/platform"), 1)
	s.env = []string{"DB=marked-rotated"}

	s.edit("        git:", "        namespace: other\n        git:")
	assert.Contains(t, s.exits(2, fluxfleet, "rollout").stderr, "would delete its workloads")
	s.edit("        namespace: other\n", "")

	theLab.ARM.Fail(azure.Fault{Method: http.MethodGet, IDPart: c.id, Times: 1})
	assert.Equal(t, rollout.Unreachable, s.fleet(0, "status").of("dev").State)

	c.byHand(t, http.MethodPut, "fluxConfigurations/theirs", map[string]any{
		"namespace": "theirs", "sourceKind": "GitRepository", "gitRepository": map[string]any{"url": s.repo.URL}, "kustomizations": map[string]any{"a": map[string]any{"path": "none"}},
	})
	assert.Contains(t, s.exits(1, fluxfleet, "destroy", "dev", "--yes").stderr, "serves theirs, which someone else made")
	c.byHand(t, http.MethodDelete, "fluxConfigurations/theirs", nil)
	s.exits(0, fluxfleet, "destroy", "dev", "--yes")
	assert.Len(t, theLab.ARM.IDs(c.group), 1, "only the cluster is left")
	assert.Equal(t, "007 marked-rotated", s.get("dev", "default/configmap/app", ".data.all"))
	writes := c.writes()
	assert.Equal(t, []string{"PATCH fluxconfigurations/platform", "DELETE fluxconfigurations/platform", "DELETE extensions/flux"}, writes[len(writes)-3:])
}

func TestAzureDevOpsWithoutAToken(t *testing.T) {
	s := newScene(t, "dev")
	c := s.asAKS("dev")
	s.env = []string{"PAT=a-personal-token"}
	token := "url: " + s.devOpsURL() + ", username: me, password: {env: PAT}"
	s.writeFleet(onAKS(c.id, token, ""))
	next := func(code int) (rollout.ClusterStatus, []string) {
		before := len(c.writes())
		commit := s.push("apps/config.yaml", configMap("app", "a: b"))
		return s.fleet(code, "rollout", "--skip-checks", "--allow-revert", "--revision", "platform="+commit).of("dev"), c.writes()[before:]
	}
	next(0)
	const put, patch = "PUT fluxconfigurations/platform", "PATCH fluxconfigurations/platform"

	// Switch from a token to an identity, on a cluster that respects the provider only in a PATCH.
	s.edit(token, "url: "+s.devOpsURL())
	c.IgnoresProvider.Store(true)
	_, writes := next(0)
	require.Len(t, writes, 5)
	assert.Equal(t, []string{"PUT extensions/flux", put, patch}, writes[2:], "the identity and its credential come first")
	c.IgnoresProvider.Store(false)

	c.DropsProvider.Store(1)
	_, writes = next(0)
	assert.Equal(t, []string{put, patch}, writes)

	c.DropsProvider.Store(2)
	failed, writes := next(1)
	assert.Contains(t, failed.Message, "lacks the provider Azure")
	assert.Equal(t, []string{put, patch}, writes, "it is patched only once")

	c.IdentityRefused.Store(true)
	failed, _ = next(1)
	assert.Contains(t, failed.Message, "add the cluster's Flux identity to the organisation")
	c.IdentityRefused.Store(false)

	// Marking the extension as existing keeps it, and keeps the identity that it signs in with.
	s.edit("    aks:\n", "    aks:\n      extension: {existing: true}\n")
	_, writes = next(0)
	assert.Equal(t, []string{put}, writes)
	s.edit("existing: true", "adopt: true")
	next(0)

	// After switching back to a token, the identity is deleted only once the sync is healthy.
	s.edit("url: "+s.devOpsURL(), token)
	_, writes = next(0)
	assert.Equal(t, []string{put, "PUT extensions/flux"}, writes[:2])
	assert.Equal(t, "DELETE userassignedidentities/dev-flux", writes[len(writes)-1])
}

func TestImportAdoptsWithoutReplacing(t *testing.T) {
	s := newScene(t, "dev")
	c := s.asAKS("dev")
	s.push("apps/config.yaml", configMap("app", "tier: ${tier}"))
	c.byHand(t, http.MethodPut, "extensions/gitops", map[string]any{
		"extensionType": "microsoft.flux", "autoUpgradeMinorVersion": true, "configurationSettings": map[string]any{"helm-controller.detectDrift": "true"},
	})
	c.byHand(t, http.MethodPut, "fluxConfigurations/platform", map[string]any{
		"namespace": "cluster-config", "scope": "cluster", "sourceKind": "GitRepository", "configurationProtectedSettings": map[string]any{"httpsKey": "dG9rZW4="},
		"gitRepository":  map[string]any{"url": s.repo.URL, "httpsUser": "me", "repositoryRef": map[string]any{"branch": "main"}},
		"kustomizations": map[string]any{"apps": map[string]any{"path": "apps", "prune": true, "postBuild": map[string]any{"substitute": map[string]any{"tier": "gold"}}}},
	})
	uid := s.get("dev", "cluster-config/kustomization/platform-apps", ".metadata.uid")

	s.writeFleet(onAKS(c.id, "url: GIT_URL", ""))
	findings := s.exits(1, fluxfleet, "doctor").stdout
	assert.Regexp(t, "✗ cluster dev .*already runs as the extension gitops.*fluxfleet import", findings)
	assert.Regexp(t, "✓ Azure sign-in of Pulumi's provider .*managed identity", findings)
	assert.Contains(t, s.exits(2, fluxfleet, "rollout").stderr, "already has a configuration platform")

	entry := s.exits(0, fluxfleet, "import", strings.ToLower(c.id)).stdout
	assert.Contains(t, entry, "timeout: 10m")
	s.writeFleet("name: test\n" + entry)
	assert.Contains(t, s.exits(2, fluxfleet, "rollout").stderr, "PLATFORM_PASSWORD is not set")
	s.edit("          password:\n            env: PLATFORM_PASSWORD\n", "")
	s.edit("          username: me\n", "")
	assert.Contains(t, s.exits(2, fluxfleet, "rollout").stderr, "would erase its credentials")
	require.Len(t, c.writes(), 2)

	s.writeFleet("name: test\n" + entry)
	s.env = []string{"PLATFORM_PASSWORD=token"}
	s.rollout()
	s.edit("tier: gold", "tier: silver")
	s.rollout()
	assert.Equal(t, "silver", s.get("dev", "default/configmap/app", ".data.tier"))
	assert.Equal(t, uid, s.get("dev", "cluster-config/kustomization/platform-apps", ".metadata.uid"))
	for _, r := range theLab.ARM.Requests(c.group) {
		require.Equal(t, http.MethodPut, r.Method)
		assert.Regexp(t, `"httpsKey":"dG9rZW4="|detectDrift`, r.Body, "protected settings go with every write")
	}

	// A sync can leave a namespace that it shares with one of the other scope, although it prunes. Its workloads stay.
	c.byHand(t, http.MethodPut, "fluxConfigurations/theirs", map[string]any{
		"namespace": "cluster-config", "scope": "namespace", "sourceKind": "GitRepository",
		"gitRepository": map[string]any{"url": s.repo.URL}, "kustomizations": map[string]any{"a": map[string]any{"path": "none"}},
	})
	workload := s.get("dev", "default/configmap/app", ".metadata.uid")
	s.edit("namespace: cluster-config", "namespace: platform")
	s.rollout()
	assert.NotEmpty(t, s.get("dev", "platform/kustomization/platform-apps", ".metadata.uid"))
	assert.Equal(t, workload, s.get("dev", "default/configmap/app", ".metadata.uid"))
}

// inlineStack makes a stack for a program of the test's own.
func (s *scene) inlineStack(program pulumi.RunFunc) auto.Stack {
	stack, err := auto.NewStackInlineSource(s.t.Context(), "dev", "inline", program, auto.WorkDir(s.t.TempDir()),
		auto.SecretsProvider(vaultProvider), auto.EnvVars(map[string]string{"PULUMI_BACKEND_URL": "file://" + s.t.TempDir()}))
	require.NoError(s.t, err)
	return stack
}

// makeGeneric rewrites the configuration in a stack's state as the generic resource, which is not retained.
func (s *scene) makeGeneric(stack auto.Stack) {
	const typed, generic = "azure-native:kubernetesconfiguration/v20250401:FluxConfiguration", "azure-native:resources:Resource"
	exported, err := stack.Export(s.t.Context())
	require.NoError(s.t, err)
	var state apitype.DeploymentV3
	require.NoError(s.t, json.Unmarshal([]byte(strings.ReplaceAll(string(exported.Deployment), typed, generic)), &state))
	i := slices.IndexFunc(state.Resources, func(r apitype.ResourceV3) bool { return r.Type == generic })
	require.GreaterOrEqual(s.t, i, 0)
	state.Resources[i].Inputs = map[string]any{"apiVersion": "2025-04-01", "resourceName": path.Base(string(state.Resources[i].ID))}
	state.Resources[i].RetainOnDelete = false
	exported.Deployment, err = json.Marshal(state)
	require.NoError(s.t, err)
	require.NoError(s.t, stack.Import(s.t.Context(), exported))
}

func TestAKSFromAProgram(t *testing.T) {
	s := newScene(t, "dev")
	c := s.asAKS("dev")
	s.push("apps/config.yaml", configMap("app", "a: b"))
	cluster := pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
	declared, existing := component{name: "dev"}, false
	source := &gitops.Git{URL: pulumi.String(s.devOpsURL())}
	folders := map[string]gitops.Kustomization{"apps": {Path: "apps", Prune: true}}
	// providerVersion is that of the program's own provider, if it has one.
	providerVersion, subscription := "", "sub"
	program := func(ctx *pulumi.Context) error {
		options := slices.Clone(declared.options)
		if providerVersion != "" {
			own := new(pulumi.ProviderResourceState)
			settings := pulumi.Map{"subscriptionId": pulumi.String(subscription), "clientId": pulumi.String("v" + providerVersion)}
			if err := ctx.RegisterResource("pulumi:providers:azure-native", "own", settings, own, pulumi.Version(providerVersion)); err != nil {
				return err
			}
			options = append(options, pulumi.Providers(own))
		}
		args := &aks.FluxArgs{
			Cluster: cluster, Extension: aks.ExtensionSettings{Existing: existing},
			Access: aks.Access{KeyVault: pulumi.ToStringArray([]string{c.group + "providers/Microsoft.KeyVault/vaults/sops"})},
			Syncs: gitops.Syncs{"platform": {
				Git: source, Values: pulumi.Map{"id": cluster},
				Kustomizations: folders,
			}},
		}
		if existing {
			args.Access = aks.Access{}
		}
		_, err := aks.NewFlux(ctx, declared.name, args, options...)
		return err
	}
	stack := s.inlineStack(program)
	preview, err := stack.Preview(t.Context())
	require.NoError(t, err)
	assert.Contains(t, preview.StdOut, "FluxConfiguration dev/platform create")
	assert.Empty(t, c.writes())

	cluster = pulumi.String(c.id).ToStringOutput()
	credential := fmt.Sprintf("%sproviders/Microsoft.ManagedIdentity/userAssignedIdentities/dev-flux/federatedIdentityCredentials/kustomize-controller-%.6x",
		c.group, sha256.Sum256([]byte(c.id)))
	theLab.ARM.Add(credential, map[string]any{"id": credential, "properties": map[string]any{"subject": "system:serviceaccount:theirs:app"}})
	_, err = stack.Up(t.Context())
	require.ErrorContains(t, err, "already exists, and it trusts system:serviceaccount:theirs:app")
	theLab.ARM.Add(credential, nil)
	_, err = stack.Up(t.Context())
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(theLab.ARM.Requests(c.group), func(r azure.Request) bool { return r.Status != http.StatusOK }), "two writes collided")
	s.kubectl("dev", "wait -n flux-system kustomization/platform-apps --for=condition=Ready --timeout=2m")

	written := c.writes()
	declared.name = "renamed"
	s.requireUpFails(stack, aliasHint("dev"))
	declared.options = aliasOf("dev")
	assertOnlyUpdates(t, s.up(stack))

	// A look-up that fails must not let a pruning kustomization be dropped.
	pruning := folders
	folders = map[string]gitops.Kustomization{"other": {Path: "apps"}}
	theLab.ARM.Fail(azure.Fault{Method: http.MethodGet, IDPart: c.id + "/providers/Microsoft.KubernetesConfiguration/fluxConfigurations/platform", Times: 1, Status: 403, Code: "AuthorizationFailed"})
	s.requireUpFails(stack, "cannot read the configuration platform")
	folders = pruning

	existing = true
	assertOnlyUpdates(t, s.up(stack))
	assert.Equal(t, written, c.writes())
	existing = false
	assertOnlyUpdates(t, s.up(stack))

	// A change to a GitHub App is an update. With a provider of version 2, it is written by one of version 3 with the same settings.
	requireOneWrite := func(apiVersion, caller string) {
		t.Helper()
		before := len(theLab.ARM.Requests(c.id))
		s.up(stack)
		requests := theLab.ARM.Requests(c.id)[before:]
		require.Len(t, requests, 1)
		assert.Equal(t, []string{http.MethodPut, apiVersion, caller}, []string{requests[0].Method, requests[0].Version, requests[0].Caller})
	}
	source.GitHubApp = &gitops.GitHubApp{AppID: pulumi.String("1"), InstallationID: pulumi.String("2"), PrivateKey: pulumi.String(gitHubAppKey)}
	providerVersion = "2.92.3"
	requireOneWrite("2025-04-01", "v2.92.3")

	// The first release kept such a configuration as a generic resource.
	s.makeGeneric(stack)
	requireOneWrite("2025-04-01", "v2.92.3")
	providerVersion = "3.30.0"
	source.GitHubApp.AppID = pulumi.String("3")
	requireOneWrite("2025-04-01", "v3.30.0")
	assert.NotRegexp(t, "resources:Resource|/v3", fmt.Sprint(s.urnsOf(stack)))
	source.GitHubApp = nil
	requireOneWrite("2024-11-01", "v3.30.0")

	// The same names in another subscription are another cluster.
	subscription = "other"
	s.clusters["dev"].AsAzure(strings.Replace(c.id, "/sub/", "/other/", 1))
	s.requireUpFails(stack, "its provider is for the subscription other")

	// With a token in the stack's config, the default provider takes over. Nothing is written.
	providerVersion = ""
	written = c.writes()
	require.NoError(t, stack.SetAllConfig(t.Context(), auto.ConfigMap{
		"azure-native:oidcToken": {Value: "short-lived", Secret: true}, "azure-native:subscriptionId": {Value: "sub"},
	}))
	s.up(stack)
	assert.Equal(t, written, c.writes())
	assert.NotContains(t, fmt.Sprint(s.urnsOf(stack)), "Flux$pulumi:providers:azure-native")

	// Another stack adopts nothing of this one's.
	another := s.inlineStack(program)
	_, err = another.Up(t.Context())
	require.ErrorContains(t, err, "the extension flux already exists, and is not in this stack's state")

	_, err = stack.Destroy(t.Context())
	require.NoError(t, err)
	assert.Len(t, theLab.ARM.IDs(c.id+"/"), 2, "the configuration prunes, so it and the extension stay")
	assert.Equal(t, "b", s.get("dev", "default/configmap/app", ".data.a"))
}
