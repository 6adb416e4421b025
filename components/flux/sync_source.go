package flux

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// queueTime is allowed, beyond Flux's own timeout, for a controller to get round to an object.
const queueTime = time.Minute

func (w *syncWriter) writeSource() error {
	source := newFluxObject(w.SourceKind(), w.Namespace, w.ObjectName)
	spec := source.at("spec").set("interval", duration(w.Interval)).set("timeout", withoutHours(w.Timeout)).set("suspend", w.Suspend)
	var secrets []object
	switch {
	case w.Git != nil:
		secrets = w.describeGit(spec, w.Git)
	case w.OCI != nil:
		secrets = w.describeOCI(spec, w.OCI)
	case w.Bucket != nil:
		secrets = w.describeBucket(spec, w.Bucket)
	default:
		secrets = w.describeAzureBlob(spec, w.AzureBlob)
	}
	w.signIn(spec, w.Sync)
	if _, err := w.require(secrets...); err != nil {
		return err
	}
	if w.Awaited() {
		source.annotate(waitFor, "condition=Ready")
	}
	resource, err := w.register(source, within(w.Timeout+queueTime))
	w.source = resource
	w.waitFor(resource)
	return err
}

// sourceGeneration changes whenever the source's spec does: its URL or its reference, for example.
func (w *syncWriter) sourceGeneration() pulumi.StringOutput {
	return w.source.Metadata.ApplyT(func(metadata map[string]any) string {
		generation, _ := metadata["generation"].(float64)
		return fmt.Sprintf("source-generation-%.0f", generation)
	}).(pulumi.StringOutput)
}

// signIn makes an object that uses a cloud identity use its namespace's, if there is one.
func (w *syncWriter) signIn(spec object, source gitops.Sync) {
	if provider := spec.text("provider"); provider != "" && provider != "generic" && !source.HasCredentials() {
		spec.set("serviceAccountName", w.identity())
	}
}

// refer points a field at one of our Secrets or, if there is none, at the one that the user named.
func refer(spec object, field string, secret object, existing string) object {
	if secret != nil {
		existing = secret.name()
	}
	if existing != "" {
		spec.at(field)["name"] = existing
	}
	return secret
}

func (w *syncWriter) describeGit(spec object, g *gitops.Git) []object {
	spec.set("url", input.Convert(g.URL, address.Git)).set("provider", g.Provider).set("ignore", g.Ignore)
	spec.at("ref").set("branch", g.Branch).set("tag", g.Tag).set("semver", g.SemVer).set("commit", strings.ToLower(g.Commit))
	entries := pulumi.StringMap{
		"identity": g.SSHKey, "known_hosts": g.KnownHosts, "username": g.Username, "password": g.Password, "ca.crt": g.CA,
	}
	if app := g.GitHubApp; app != nil {
		spec["provider"] = "github"
		entries["githubAppID"] = app.AppID
		entries["githubAppInstallationID"] = app.InstallationID
		entries["githubAppPrivateKey"] = app.PrivateKey
		entries["githubAppBaseURL"] = app.BaseURL
	}
	return []object{refer(spec, "secretRef", newSecret(w.Namespace, fluxapi.CredentialsSecret(w.name), entries), g.SecretRef)}
}

func (w *syncWriter) describeOCI(spec object, o *gitops.OCI) []object {
	url := input.Convert(o.URL, address.OCI)
	spec.set("url", url).set("provider", o.Provider).set("insecure", o.Insecure).
		set("serviceAccountName", o.ServiceAccountName).set("ignore", o.Ignore)
	spec.at("ref").set("tag", o.Tag).set("semver", o.SemVer).set("digest", o.Digest)
	if o.Layer != nil {
		spec["layerSelector"] = yamlfile.Encode(*o.Layer)
	}

	var login object
	if o.Password != nil {
		login = newPullSecret(w.Namespace, fluxapi.RegistrySecret(w.name), url.ApplyT(address.Host).(pulumi.StringOutput), o.Username, o.Password)
	}
	tls := newSecret(w.Namespace, fluxapi.TLSSecret(w.name), pulumi.StringMap{"ca.crt": o.CA, "tls.crt": o.ClientCertificate, "tls.key": o.ClientKey})
	secrets := []object{refer(spec, "secretRef", login, o.SecretRef), refer(spec, "certSecretRef", tls, "")}
	if v := o.Verify; v != nil {
		verify := spec.at("verify").set("provider", cmp.Or(v.Provider, "cosign")).set("matchOIDCIdentity", encodeAll(v.Identities))
		secrets = append(secrets, refer(verify, "secretRef", newSecret(w.Namespace, fluxapi.VerificationSecret(w.name), v.Files), ""))
	}
	return secrets
}

func (w *syncWriter) describeBucket(spec object, b *gitops.Bucket) []object {
	url := input.Convert(b.URL, address.Endpoint)
	spec.set("endpoint", url.ApplyT(address.Host)).set("insecure", url.ApplyT(address.IsPlainHTTP)).set("bucketName", b.Name).
		set("region", b.Region).set("prefix", b.Prefix).set("provider", b.Provider).set("ignore", b.Ignore)
	keys := newSecret(w.Namespace, fluxapi.CredentialsSecret(w.name), pulumi.StringMap{"accesskey": b.AccessKey, "secretkey": b.SecretKey})
	return []object{refer(spec, "secretRef", keys, b.SecretRef)}
}

func (w *syncWriter) describeAzureBlob(spec object, b *gitops.AzureBlob) []object {
	spec.set("provider", "azure").set("endpoint", input.Convert(b.URL, address.Endpoint)).set("bucketName", b.Container)
	entries := pulumi.StringMap{"accountKey": b.AccountKey, "sasKey": b.SASToken, "clientId": b.NodeIdentity}
	if p := b.ServicePrincipal; p != nil {
		entries = pulumi.StringMap{
			"tenantId": p.TenantID, "clientId": p.ClientID, "clientSecret": p.ClientSecret,
			"clientCertificate": p.Certificate, "clientCertificatePassword": p.CertificatePassword,
		}
		if p.SendChain {
			entries["clientCertificateSendChain"] = pulumi.String("true")
		}
	}
	return []object{refer(spec, "secretRef", newSecret(w.Namespace, fluxapi.CredentialsSecret(w.name), entries), b.SecretRef)}
}
