package importer

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// AKS returns the entry for the cluster with a resource ID. ARM's defaults are written out, since
// some of ours differ.
func AKS(ctx context.Context, clusterID string) (string, error) {
	id, err := azure.ParseCluster(clusterID)
	if err != nil {
		return "", problem.Errorf("%v", err)
	}
	client, err := arm.NewClient()
	if err != nil {
		return "", err
	}
	extension, err := client.FluxExtension(ctx, id)
	if err != nil {
		return "", err
	} else if extension == nil {
		return "", problem.Errorf("the cluster %s has no Flux extension; describe it with aks: {cluster: ID}, and roll out", id.Name)
	}
	configurations, err := client.Configurations(ctx, id)
	if err != nil {
		return "", err
	}

	var n notes
	c := stacks.Cluster{
		AKS:   &aks.FluxArgs{Cluster: pulumi.String(id.String()), Extension: extensionSettings(extension), Configurations: map[string]aks.ConfigurationSettings{}},
		Syncs: gitops.Syncs{},
	}
	for _, name := range slices.Sorted(maps.Keys(configurations)) {
		c.AKS.Configurations[name] = aks.ConfigurationSettings{Adopt: true, Scope: strings.ToLower(cmp.Or(configurations[name].Properties.Scope, "cluster"))}
		c.Syncs[name] = configuration{configurations[name], &n}.sync()
	}
	n.add("A run pins each source to one commit; add follow: true to a sync that is to keep tracking its branch.")
	return n.print(map[string]map[string]stacks.Cluster{"clusters": {id.Name: c}})
}

func extensionSettings(found *arm.Extension) aks.ExtensionSettings {
	p := found.Properties
	e := aks.ExtensionSettings{Adopt: true, Name: found.Name, ReleaseTrain: cmp.Or(p.ReleaseTrain, "Stable")}
	if !p.AutoUpgradeMinorVersion {
		e.Version = cmp.Or(p.Version, p.CurrentVersion)
	}
	rest := maps.Clone(p.ConfigurationSettings)
	take := func(key string) string {
		defer delete(rest, key)
		return rest[key]
	}
	e.MultiTenancy = new(!strings.EqualFold(take("multiTenancy.enforce"), "false"))
	if rest["workloadIdentity.enable"] == "true" && rest["workloadIdentity.azureClientId"] != "" {
		take("workloadIdentity.enable")
		e.WorkloadIdentity = aks.WorkloadIdentity{ClientID: text(take("workloadIdentity.azureClientId")), TenantID: text(take("workloadIdentity.azureTenantId"))}
		if e.WorkloadIdentity.TenantID == nil {
			e.WorkloadIdentity.TenantID = stacks.Reference{Env: "AZURE_TENANT_ID"}
		}
	}
	if len(rest) > 0 {
		e.Settings = pulumi.ToStringMap(rest)
	}
	return e
}

type configuration struct {
	arm.Configuration
	notes *notes
}

func (c configuration) sync() gitops.Sync {
	p := c.Properties
	sync := gitops.Sync{
		Namespace: cmp.Or(p.Namespace, "default"), Suspend: p.Suspend,
		Interval: duration(p.Source().SyncIntervalInSeconds), Timeout: duration(p.Source().TimeoutInSeconds),
		Kustomizations: map[string]gitops.Kustomization{},
	}
	switch strings.ToLower(p.SourceKind) {
	case "ocirepository":
		sync.OCI = c.oci()
	case "bucket":
		sync.Bucket = c.bucket()
	case "azureblob":
		sync.AzureBlob = c.blob()
	default:
		sync.Git = c.git()
	}
	for key, found := range p.Kustomizations {
		k := gitops.Kustomization{
			Path: cmp.Or(found.Path, "./"), Prune: found.Prune, Force: found.Force, Wait: cmp.Or(found.Wait, new(true)),
			Interval: duration(found.SyncIntervalInSeconds), Timeout: duration(found.TimeoutInSeconds),
			RetryInterval: duration(cmp.Or(found.RetryIntervalInSeconds, found.SyncIntervalInSeconds)),
		}
		k.DependsOn = append(k.DependsOn, found.DependsOn...)
		if len(found.PostBuild.Substitute) > 0 {
			k.Values = found.PostBuild.Substitute
		}
		for _, from := range found.PostBuild.SubstituteFrom {
			k.SubstituteFrom = append(k.SubstituteFrom, gitops.ValuesSource(from))
		}
		sync.Kustomizations[key] = k
	}
	if c.HasHiddenValues() {
		c.notes.add("%s substitutes protected settings, which ARM does not give back. Add each under its secrets.", c.Name)
	}
	return sync
}

// secret returns a reference in place of what ARM does not give back.
func (c configuration) secret(what string) stacks.Reference {
	variable := strings.ToUpper(strings.ReplaceAll(c.Name+"_"+what, "-", "_"))
	c.notes.add("ARM does not give secrets back. Supply %s, or refer to it in another way.", variable)
	return stacks.Reference{Env: variable}
}

func (c configuration) git() *gitops.Git {
	found := c.Properties.GitRepository
	ref := found.RepositoryRef
	g := &gitops.Git{URL: text(found.URL), Provider: strings.ToLower(found.Provider), CA: decoded(found.HTTPSCACert), Username: text(found.HTTPSUser)}
	switch { // in ARM's order of priority
	case ref.Commit != "":
		g.Commit, g.Branch = ref.Commit, ref.Branch
	case ref.Semver != "":
		g.SemVer = ref.Semver
	case ref.Tag != "":
		g.Tag = ref.Tag
	default:
		g.Branch = cmp.Or(ref.Branch, "master")
	}
	switch hidden := found.LocalAuthRef == c.ProtectedSecret(); {
	case hidden && g.Provider == "github":
		g.Provider, g.GitHubApp = "", &gitops.GitHubApp{AppID: c.secret("app-id"), InstallationID: c.secret("installation-id"), PrivateKey: c.secret("private-key")}
	case found.LocalAuthRef != "" && !hidden:
		g.SecretRef = found.LocalAuthRef
	case !strings.HasPrefix(found.URL, "http"):
		g.SSHKey, g.KnownHosts = c.secret("ssh-key"), decoded(found.SSHKnownHosts)
		c.notes.add("If the cluster made the key of %s, remove sshKey.", c.Name)
		if g.KnownHosts == nil {
			g.KnownHosts = stacks.Reference{File: "known_hosts"}
		}
	case hidden:
		g.Username, g.Password = c.secret("username"), c.secret("password")
	case g.Username != nil:
		g.Password = c.secret("password")
	}
	return g
}

func (c configuration) oci() *gitops.OCI {
	found := c.Properties.OCIRepository
	o := &gitops.OCI{
		URL: text(found.URL), Insecure: found.Insecure, SecretRef: found.LocalAuthRef, ServiceAccountName: found.ServiceAccountName,
		Provider: "generic", Layer: (*gitops.Layer)(found.LayerSelector),
	}
	if found.UseWorkloadIdentity {
		o.Provider = "azure"
	}
	if ref := found.RepositoryRef; ref.Digest != "" {
		o.Digest = ref.Digest
	} else if o.SemVer = ref.Semver; o.SemVer == "" {
		o.Tag = cmp.Or(ref.Tag, "latest")
	}
	if found.TLSConfig != nil {
		o.CA, o.ClientCertificate, o.ClientKey = c.secret("ca"), c.secret("client-certificate"), c.secret("client-key")
	}
	if v := found.Verify; v != nil {
		o.Verify = &gitops.Verification{Provider: v.Provider, Files: map[string]pulumi.StringInput{}}
		for name, content := range v.VerificationConfig {
			o.Verify.Files[name] = decoded(content)
		}
		for _, signer := range v.MatchOIDCIdentity {
			o.Verify.Identities = append(o.Verify.Identities, gitops.Signer(signer))
		}
	}
	return o
}

func (c configuration) bucket() *gitops.Bucket {
	found := c.Properties.Bucket
	b := &gitops.Bucket{URL: text(found.URL), Name: text(found.BucketName), AccessKey: text(found.AccessKey), SecretRef: found.LocalAuthRef}
	if b.AccessKey != nil {
		b.SecretKey = c.secret("secret-key")
	}
	return b
}

func (c configuration) blob() *gitops.AzureBlob {
	found := c.Properties.AzureBlob
	b := &gitops.AzureBlob{URL: text(found.URL), Container: text(found.ContainerName), SecretRef: found.LocalAuthRef}
	switch p := found.ServicePrincipal; {
	case p != nil:
		b.ServicePrincipal = &gitops.ServicePrincipal{TenantID: text(p.TenantID), ClientID: text(p.ClientID), ClientSecret: c.secret("client-secret")}
	case found.ManagedIdentity != nil:
		b.NodeIdentity = text(found.ManagedIdentity.ClientID)
	case b.SecretRef == "":
		b.AccountKey = c.secret("account-key")
		c.notes.add("If %s signs in with a SAS token, write sasToken for accountKey; if with a workload identity, remove it.", c.Name)
	}
	return b
}

// duration reads ARM's seconds, whose default is 600.
func duration(seconds int) time.Duration { return time.Duration(cmp.Or(seconds, 600)) * time.Second }

func text(value string) pulumi.StringInput {
	if value == "" {
		return nil
	}
	return pulumi.String(value)
}

func decoded(value string) pulumi.StringInput {
	if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
		value = string(plain)
	}
	return text(value)
}
