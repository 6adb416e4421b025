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

// describeSource fills in the one source, and returns its protected settings, not yet encoded.
func (c carried) describeSource(body *configurationBody) pulumi.StringMap {
	common := func(url pulumi.StringInput, normalise func(string) (string, error), secretRef string) source {
		return source{input.Convert(url, normalise), seconds(c.Interval), seconds(c.Timeout), secretRef}
	}
	switch {
	case c.Git != nil:
		body.SourceKind, body.GitRepository = fluxapi.GitRepository, &gitRepository{source: common(c.Git.URL, address.Git, c.Git.SecretRef)}
		return c.describeGit(body.GitRepository)
	case c.OCI != nil:
		body.SourceKind, body.OCIRepository = fluxapi.OCIRepository, &ociRepository{source: common(c.OCI.URL, address.OCI, c.OCI.SecretRef)}
		c.describeOCI(body.OCIRepository)
	case c.Bucket != nil:
		b := c.Bucket
		body.SourceKind, body.Bucket = fluxapi.Bucket, &bucket{source: common(b.URL, address.Endpoint, b.SecretRef), BucketName: b.Name, AccessKey: b.AccessKey}
		// ARM's default is insecure.
		body.Bucket.Insecure = body.Bucket.URL.ToStringOutput().ApplyT(address.IsPlainHTTP).(pulumi.BoolOutput)
		return pulumi.StringMap{"bucketSecretKey": b.SecretKey}
	default:
		body.SourceKind, body.AzureBlob = "AzureBlob", &azureBlob{source: common(c.AzureBlob.URL, address.Endpoint, c.AzureBlob.SecretRef)}
		c.describeBlob(body.AzureBlob)
	}
	return nil
}

// providerOf returns ARM's name for the provider that a source asks for, or nothing.
func providerOf(g *gitops.Git) string {
	if g.GitHubApp != nil {
		return "GitHub"
	}
	return map[string]string{"azure": "Azure", "github": "GitHub", "generic": "Generic"}[g.Provider]
}

func (c carried) describeGit(repository *gitRepository) pulumi.StringMap {
	g := c.Git
	repository.RepositoryRef = repositoryRef{Branch: g.Branch, Tag: g.Tag, SemVer: g.SemVer, Commit: strings.ToLower(g.Commit)}
	repository.HTTPSUser, repository.SSHKnownHosts = g.Username, encoded(g.KnownHosts)
	if provider := providerOf(g); provider != "" {
		repository.Provider = pulumi.String(provider)
	} else if signsIn(c.Sync) {
		repository.Provider = g.URL.ToStringOutput().ApplyT(func(url string) *string {
			if isAzureSource(c.Sync, url) {
				return new("Azure")
			}
			return nil
		}).(pulumi.StringPtrOutput)
	}
	// ARM has no fields for an app, but puts these where Flux can be pointed at them.
	if app := g.GitHubApp; app != nil {
		repository.LocalAuthRef = c.protectedSecret()
		return pulumi.StringMap{
			"githubAppID": app.AppID, "githubAppInstallationID": app.InstallationID, "githubAppPrivateKey": app.PrivateKey,
			"githubAppBaseURL": app.BaseURL, "caFile": g.CA,
		}
	}
	repository.HTTPSCACert = encoded(g.CA)
	credentials := pulumi.StringMap{"httpsKey": g.Password}
	if g.SSHKey != nil { // the extension refuses a key without its last line end
		credentials["sshPrivateKey"] = input.Convert(g.SSHKey, func(key string) (string, error) { return strings.TrimSpace(key) + "\n", nil })
	}
	return credentials
}

func (c carried) describeOCI(repository *ociRepository) {
	o := c.OCI
	repository.RepositoryRef = repositoryRef{Tag: o.Tag, SemVer: o.SemVer, Digest: o.Digest}
	repository.ServiceAccountName, repository.Insecure, repository.LayerSelector = o.ServiceAccountName, &o.Insecure, o.Layer
	repository.UseWorkloadIdentity = o.URL.ToStringOutput().ApplyT(func(url string) bool {
		return signsIn(c.Sync) && isAzureSource(c.Sync, url)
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

// describeBlob leaves the workload identity out: a client ID here would select one of the nodes'.
func (c carried) describeBlob(blob *azureBlob) {
	b := c.AzureBlob
	blob.ContainerName, blob.AccountKey, blob.SASToken = b.Container, secret(b.AccountKey), secret(b.SASToken)
	blob.ManagedIdentity.ClientID = b.NodeIdentity
	if p := b.ServicePrincipal; p != nil {
		blob.ServicePrincipal = &servicePrincipal{
			p.TenantID, p.ClientID, secret(p.ClientSecret), secret(encoded(p.Certificate)), secret(p.CertificatePassword), &p.SendChain,
		}
	}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// encoded and secret leave an input that is not given so.

func encoded(in pulumi.StringInput) pulumi.StringInput {
	if in == nil {
		return nil
	}
	return in.ToStringOutput().ApplyT(encode).(pulumi.StringOutput)
}

func secret(in pulumi.StringInput) pulumi.StringInput {
	if in == nil {
		return nil
	}
	return input.Secret(in.ToStringOutput())
}
