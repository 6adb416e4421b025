package flux

import (
	"cmp"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// pushSourceInterval is long, because that source only holds push credentials and nothing reads its artifact.
const pushSourceInterval = 24 * time.Hour

// fork returns a copy of the writer. Prerequisites that are added to the copy do not affect the original.
func (w *syncWriter) fork() *syncWriter { return new(*w) }

// writeImages does not wait for the image objects to be ready. A registry that is down, or has no matching tag
// yet, must not block a change.
func (w *syncWriter) writeImages() error {
	for _, key := range check.Keys(w.Images) {
		// Each image gets a writer of its own, so that the images do not depend on one another.
		if err := w.fork().writeImage(key, w.Images[key]); err != nil {
			return err
		}
	}
	if w.ImageUpdates == nil {
		return nil
	}
	return w.fork().writeUpdates(w.ImageUpdates)
}

func (w *syncWriter) writeImage(key string, image gitops.Image) error {
	repository := newFluxObject(fluxapi.ImageRepository, w.Namespace, key)
	spec := repository.at("spec").set("image", image.Repository).set("interval", duration(image.Interval)).
		set("provider", image.Provider).set("insecure", image.Insecure).set("serviceAccountName", image.ServiceAccountName)
	w.setIdentity(spec, image.Source())
	var login object
	if image.Password != nil {
		login = newPullSecret(w.Namespace, fluxapi.ImageLoginSecret(key), input.Convert(image.Repository, registryOf), image.Username, image.Password)
	}
	tls := newSecret(w.Namespace, fluxapi.ImageCASecret(key), pulumi.StringMap{"ca.crt": image.CA})
	setSecretRef(spec, "secretRef", login, image.SecretRef)
	setSecretRef(spec, "certSecretRef", tls, "")
	if _, err := w.addPrerequisites(login, tls); err != nil {
		return err
	}
	if _, err := w.addPrerequisites(repository); err != nil {
		return err
	}

	policy := newFluxObject(fluxapi.ImagePolicy, w.Namespace, key)
	spec = policy.at("spec").set("digestReflectionPolicy", image.Digest)
	spec.at("imageRepositoryRef").set("name", key)
	switch {
	case image.SemVer != "":
		spec.at("policy", "semver").set("range", image.SemVer)
	case image.Numerical != "":
		spec.at("policy", "numerical").set("order", image.Numerical)
	default:
		spec.at("policy", "alphabetical").set("order", image.Alphabetical)
	}
	if image.Pattern != "" {
		spec.at("filterTags").set("pattern", image.Pattern).set("extract", image.Extract)
	}
	if image.Digest == "Always" {
		spec.set("interval", duration(image.Interval))
	}
	_, err := w.register(policy)
	return err
}

// registryOf returns an image's registry host, which is Docker Hub if the image names none.
func registryOf(image string) (string, error) {
	repository, err := name.NewRepository(image)
	return repository.RegistryStr(), err
}

// writeUpdates always names the branch to check out. By default Flux would use the source's reference, which in a
// fleet is the commit that the run has pinned.
func (w *syncWriter) writeUpdates(u *gitops.ImageUpdates) error {
	automation := newFluxObject(fluxapi.ImageUpdateAutomation, w.Namespace, w.name)
	spec := automation.at("spec").set("interval", duration(u.Interval)).set("suspend", u.Suspend)
	spec.at("update").set("strategy", "Setters").set("path", u.Path)
	spec.at("git", "checkout", "ref").set("branch", u.Branch)
	spec.at("git", "push").set("branch", cmp.Or(u.PushBranch, u.Branch))
	commit := spec.at("git", "commit").set("messageTemplate", u.Message)
	commit.at("author").set("name", u.AuthorName).set("email", u.AuthorEmail)
	if key := newSecret(w.Namespace, fluxapi.SigningKeySecret(w.name), pulumi.StringMap{"git.asc": u.SigningKey}); key != nil {
		setSecretRef(commit.at("signingKey"), "secretRef", key, "")
		if _, err := w.addPrerequisites(key); err != nil {
			return err
		}
	}

	source := w
	if u.Git != nil {
		// Flux takes the credentials from a GitRepository, so separate push credentials need a second one.
		git := w.PushSource().Git
		git.Branch = u.Branch
		source = w.fork()
		source.name = fluxapi.PushSource(w.name)
		source.Sync = gitops.Sync{
			Git: git, Namespace: w.Namespace, ObjectName: source.name, Interval: pushSourceInterval, Timeout: w.Timeout, Suspend: u.Suspend, Gate: w.Gate,
		}
		if err := source.writeSource(); err != nil {
			return err
		}
	}
	spec.at("sourceRef").set("kind", fluxapi.GitRepository).set("name", source.ObjectName)
	_, err := source.register(automation)
	return err
}

// WithControllersFor returns the arguments with the image controllers that the syncs need switched on.
// Arguments with Manifests are returned unchanged.
func (a InstallArgs) WithControllersFor(syncs gitops.Syncs) InstallArgs {
	for _, key := range check.Keys(syncs) {
		for _, c := range imageControllers(syncs[key]) {
			if !a.Runs(c) {
				a.ComponentsExtra = append([]Controller{c}, a.ComponentsExtra...)
			}
		}
	}
	return a
}

// imageControllers returns the controllers that a sync needs. Updates depend on policies, and so need both.
func imageControllers(sync gitops.Sync) []Controller {
	switch {
	case sync.ImageUpdates != nil:
		return []Controller{ImageReflectorController, ImageAutomationController}
	case len(sync.Images) > 0:
		return []Controller{ImageReflectorController}
	}
	return nil
}

// validateImages records each reason why this install cannot run a sync's image automation.
func (a *InstallArgs) validateImages(at check.Place, sync gitops.Sync) {
	if sync.ImageUpdates == nil {
		at = at.At("images")
	} else {
		at = at.At("imageUpdates")
	}
	needed := imageControllers(sync)
	for _, c := range needed {
		if !a.Runs(c) {
			at.Fail("needs %s, which is not installed; add it to componentsExtra", c)
		}
	}
	if len(needed) > 0 && !a.AtLeast("2.7.0") {
		at.Fail("Flux %s has only the beta of the image API; use 2.7 or later", a.version())
	}
	push := sync.PushSource()
	if push.Git == nil {
		return
	}
	// A URL that is not yet resolved may turn out to be one that uses a cloud identity.
	_, known := input.Literal(push.Git.URL)
	if known && push.Git.Provider == "" && !push.HasCredentials() {
		at.Fail("Flux cannot push without credentials; give credentials with write access in imageUpdates.git, or set provider: generic there if the server needs none")
	}
	if sync.ImageUpdates.Git != nil {
		a.validateGit(at.At("git"), push.Git)
	}
}
