package aks

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// describeSource fills in the source, and returns its protected settings, not yet encoded.
func (c configurationSpec) describeSource(body *configurationBody) pulumi.StringMap {
	common := func(url pulumi.StringInput, normalise func(string) (string, error), secretRef string) source {
		return source{input.Convert(url, normalise), seconds(c.Interval), seconds(c.Timeout), secretRef}
	}
	switch {
	case c.Git != nil:
		body.SourceKind = fluxapi.GitRepository
		body.GitRepository = &gitRepository{source: common(c.Git.URL, address.Git, c.Git.SecretRef)}
		return c.describeGit(body.GitRepository)
	case c.OCI != nil:
		body.SourceKind = fluxapi.OCIRepository
		body.OCIRepository = &ociRepository{source: common(c.OCI.URL, address.OCI, c.OCI.SecretRef)}
		c.describeOCI(body.OCIRepository)
	case c.Bucket != nil:
		b := c.Bucket
		body.SourceKind = fluxapi.Bucket
		body.Bucket = &bucket{source: common(b.URL, address.Endpoint, b.SecretRef), BucketName: b.Name, AccessKey: b.AccessKey}
		// This is always sent, because ARM's default is true.
		body.Bucket.Insecure = body.Bucket.URL.ToStringOutput().ApplyT(address.IsPlainHTTP).(pulumi.BoolOutput)
		return pulumi.StringMap{"bucketSecretKey": b.SecretKey}
	default:
		body.SourceKind = "AzureBlob"
		body.AzureBlob = &azureBlob{source: common(c.AzureBlob.URL, address.Endpoint, c.AzureBlob.SecretRef)}
		c.describeBlob(body.AzureBlob)
	}
	return nil
}

// providerOf returns ARM's name for the provider that a source asks for, or "".
func providerOf(g *gitops.Git) string {
	if g.GitHubApp != nil {
		return "GitHub"
	}
	return map[string]string{"azure": "Azure", "github": "GitHub", "generic": "Generic"}[g.Provider]
}

func (c configurationSpec) describeGit(repository *gitRepository) pulumi.StringMap {
	g := c.Git
	repository.RepositoryRef = repositoryRef{Branch: g.Branch, Tag: g.Tag, SemVer: g.SemVer, Commit: strings.ToLower(g.Commit)}
	repository.HTTPSUser = g.Username
	repository.SSHKnownHosts = encoded(g.KnownHosts)
	if provider := providerOf(g); provider != "" {
		repository.Provider = pulumi.String(provider)
	} else if usesWorkloadIdentity(c.Sync) {
		repository.Provider = g.URL.ToStringOutput().ApplyT(func(url string) *string {
			if isAzureSource(c.Sync, url) {
				return new("Azure")
			}
			return nil
		}).(pulumi.StringPtrOutput)
	}
	// ARM has no fields for a GitHub App. It writes the protected settings to a Secret, which the source can refer
	// to.
	if app := g.GitHubApp; app != nil {
		repository.LocalAuthRef = c.protectedSecret()
		return pulumi.StringMap{
			"githubAppID": app.AppID, "githubAppInstallationID": app.InstallationID, "githubAppPrivateKey": app.PrivateKey,
			"githubAppBaseURL": app.BaseURL, "caFile": g.CA,
		}
	}
	repository.HTTPSCACert = encoded(g.CA)
	credentials := pulumi.StringMap{"httpsKey": g.Password}
	if g.SSHKey != nil { // the extension rejects a key without a final newline
		credentials["sshPrivateKey"] = input.Convert(g.SSHKey, func(key string) (string, error) { return strings.TrimSpace(key) + "\n", nil })
	}
	return credentials
}

func (c configurationSpec) describeOCI(repository *ociRepository) {
	o := c.OCI
	repository.RepositoryRef = repositoryRef{Tag: o.Tag, SemVer: o.SemVer, Digest: o.Digest}
	repository.ServiceAccountName = o.ServiceAccountName
	repository.Insecure = &o.Insecure
	repository.LayerSelector = o.Layer
	repository.UseWorkloadIdentity = o.URL.ToStringOutput().ApplyT(func(url string) bool {
		return usesWorkloadIdentity(c.Sync) && isAzureSource(c.Sync, url)
	}).(pulumi.BoolOutput)
	repository.TLSConfig = tlsConfig{secret(encoded(o.CA)), secret(encoded(o.ClientCertificate)), secret(encoded(o.ClientKey))}
	if v := o.Verify; v != nil {
		repository.Verify = &verify{Provider: cmp.Or(v.Provider, "cosign"), MatchOIDCIdentity: v.Identities}
		if len(v.Files) > 0 {
			repository.Verify.VerificationConfig = pulumi.StringMap{}
		}
		for name, text := range v.Files {
			repository.Verify.VerificationConfig[name] = encoded(text)
		}
	}
}

// describeBlob does not name the workload identity, because a client ID here would select a node identity.
func (c configurationSpec) describeBlob(blob *azureBlob) {
	b := c.AzureBlob
	blob.ContainerName = b.Container
	blob.AccountKey = secret(b.AccountKey)
	blob.SASToken = secret(b.SASToken)
	blob.ManagedIdentity.ClientID = b.NodeIdentity
	if p := b.ServicePrincipal; p != nil {
		blob.ServicePrincipal = &servicePrincipal{
			TenantID:                   p.TenantID,
			ClientID:                   p.ClientID,
			ClientSecret:               secret(p.ClientSecret),
			ClientCertificate:          secret(encoded(p.Certificate)),
			ClientCertificatePassword:  secret(p.CertificatePassword),
			ClientCertificateSendChain: &p.SendChain,
		}
	}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// encoded returns an input in base64. A nil input stays nil.
func encoded(in pulumi.StringInput) pulumi.StringInput {
	if in == nil {
		return nil
	}
	return in.ToStringOutput().ApplyT(encode).(pulumi.StringOutput)
}

// secret marks an input as secret. A nil input stays nil.
func secret(in pulumi.StringInput) pulumi.StringInput {
	if in == nil {
		return nil
	}
	return input.Secret(in.ToStringOutput())
}
