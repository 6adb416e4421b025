package flux

import (
	"cmp"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/markers"
)

// ImageAutomationArgs are the arguments of NewImageAutomation.
type ImageAutomationArgs struct {
	// Install is the Flux that reconciles the objects, from NewInstall or ExistingInstall. It must have the image
	// controllers. The default is an existing Flux in DefaultNamespace that has them.
	Install *Install
	// Namespace is the objects' namespace, which is also the first part of each marker. The default is Flux's namespace.
	Namespace string
	// Images are the images to watch.
	Images gitops.Images
	// ImageUpdates, if given, commits new tags to Git. It needs either Git of its own, or Source and a Branch.
	ImageUpdates *gitops.ImageUpdates
	// Source names a GitRepository in Namespace whose credentials can push.
	Source string
}

// ImageAutomation is the image objects of a Flux whose syncs are managed elsewhere.
type ImageAutomation struct{ pulumi.ResourceState }

// NewImageAutomation makes Flux watch images and commit them, as the keys Images and ImageUpdates of a
// sync do. The ImageUpdateAutomation gets the component's name.
//
// It uses the provider that it is given, or else that of the Install.
func NewImageAutomation(ctx *pulumi.Context, name string, args *ImageAutomationArgs, opts ...pulumi.ResourceOption) (*ImageAutomation, error) {
	args = cmp.Or(args, &ImageAutomationArgs{})
	syncs := gitops.Syncs{name: {Namespace: args.Namespace, ObjectName: args.Source, Images: args.Images, ImageUpdates: args.ImageUpdates}}
	install := args.Install
	if install == nil {
		install = ExistingInstall(new(InstallArgs{}.WithControllersFor(syncs)))
	}
	if err := args.validate(name, syncs[name], &install.args); err != nil {
		return nil, err
	}
	component := new(ImageAutomation)
	guard, err := ownership.NewGuard(ctx, imageAutomationToken, name, false, opts)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	r, err := install.newComponent(ctx, guard, imageAutomationToken, name, component, opts)
	if err != nil {
		return nil, err
	}
	// The namespace is left to whoever owns the syncs.
	w := syncWriter{Sync: syncs.WithDefaults(install.Namespace())[name], name: name, args: &SyncArgs{Install: install}, registrar: r, after: install.deployments}
	if err := w.writeImages(); err != nil {
		return nil, fmt.Errorf("image automation %s: %w", name, err)
	}
	return component, guard.Finish(component, install.dependentOutputs(guard))
}

func (a *ImageAutomationArgs) validate(name string, sync gitops.Sync, install *InstallArgs) error {
	at := check.New()
	at.At("namespace").Label(a.Namespace)
	at.At("source").Name(a.Source)
	at.Include(sync.ValidateImages())
	install.validateImages(at, sync)
	install.validateNamespace(at.At("namespace"), a.Namespace)
	switch u := a.ImageUpdates; {
	case u == nil:
		at.Require("images", len(a.Images) > 0, "the images to watch, or imageUpdates")
	case (u.Git == nil) == (a.Source == ""):
		at.At("imageUpdates").Fail("exactly one repository to push to is needed; give either imageUpdates.git or source")
	default:
		at.Label(name)
		at.At("imageUpdates").Require("branch", u.Branch != "" || a.Source == "", "the branch of that source that Flux commits to")
	}
	return at.Err()
}

// Markers returns the annotation that declares an object's image markers, for a manifest that Pulumi
// renders to a file and `fluxfleet-markers apply` then reads. The map is from field path to policy:
//
//	flux.Markers(map[string]string{"spec.template.spec.containers[name=app].image": "flux-system:app"})
//
// It reports each path or policy that is malformed.
func Markers(policies map[string]string) (pulumi.StringMap, error) {
	value, err := markers.Declare(policies)
	if err != nil {
		return nil, err
	}
	return pulumi.StringMap{markers.Annotation: pulumi.String(value)}, nil
}
