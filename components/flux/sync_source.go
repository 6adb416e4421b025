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

// queueTime is added to Flux's own timeout, for the time that an object waits in a controller's work queue.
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
	w.setIdentity(spec, w.Sync)
	if _, err := w.addPrerequisites(secrets...); err != nil {
		return err
	}
	if w.Awaited() {
		source.annotate(waitFor, "condition=Ready")
	}
	resource, err := w.register(source, withTimeout(w.Timeout+queueTime))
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

// setIdentity makes an object that authenticates with a cloud identity use its namespace's service account, if
// there is one.
func (w *syncWriter) setIdentity(spec object, source gitops.Sync) {
	if provider := spec.text("provider"); provider != "" && provider != "generic" && !source.HasCredentials() {
		spec.set("serviceAccountName", w.identity())
	}
}

// setSecretRef points a field at a Secret that we create or, if that is nil, at the existing one that the user named.
func setSecretRef(spec object, field string, secret object, existing string) {
	name := existing
	if secret != nil {
		name = secret.name()
	}
	if name != "" {
		spec.at(field)["name"] = name
	}
}

// describeGit fills in the source's spec, and returns the Secrets that it refers to, of which any may be nil. The
// other describe methods do the same.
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
	return w.credentials(spec, entries, g.SecretRef)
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
	setSecretRef(spec, "secretRef", login, o.SecretRef)
	setSecretRef(spec, "certSecretRef", tls, "")
	secrets := []object{login, tls}
	if v := o.Verify; v != nil {
		verify := spec.at("verify").set("provider", cmp.Or(v.Provider, "cosign")).set("matchOIDCIdentity", encodeAll(v.Identities))
		keys := newSecret(w.Namespace, fluxapi.VerificationSecret(w.name), v.Files)
		setSecretRef(verify, "secretRef", keys, "")
		secrets = append(secrets, keys)
	}
	return secrets
}

func (w *syncWriter) describeBucket(spec object, b *gitops.Bucket) []object {
	url := input.Convert(b.URL, address.Endpoint)
	spec.set("endpoint", url.ApplyT(address.Host)).set("insecure", url.ApplyT(address.IsPlainHTTP)).set("bucketName", b.Name).
		set("region", b.Region).set("prefix", b.Prefix).set("provider", b.Provider).set("ignore", b.Ignore)
	return w.credentials(spec, pulumi.StringMap{"accesskey": b.AccessKey, "secretkey": b.SecretKey}, b.SecretRef)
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
	return w.credentials(spec, entries, b.SecretRef)
}

// credentials points the source at its credentials, and returns the Secret to create for them.
func (w *syncWriter) credentials(spec object, entries pulumi.StringMap, existing string) []object {
	secret := newSecret(w.Namespace, fluxapi.CredentialsSecret(w.name), entries)
	setSecretRef(spec, "secretRef", secret, existing)
	return []object{secret}
}
