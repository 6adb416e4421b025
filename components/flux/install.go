// Package flux installs Flux on any Kubernetes cluster and configures what it pulls, through the Kubernetes API.
// It commits nothing to Git, and needs no write token unless Flux is to update images.
//
// Install runs the controllers, and Sync creates the Flux objects for a description from package gitops. Flux is both in
// one component. Removing any of them leaves the workloads running.
package flux

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

const (
	fluxToken            = "fluxfleet:flux:Flux"
	installToken         = ownership.InstallToken
	syncToken            = "fluxfleet:flux:Sync"
	imageAutomationToken = "fluxfleet:flux:ImageAutomation"
)

// Install is Flux's controllers on one cluster.
type Install struct {
	pulumi.ResourceState

	args     InstallArgs
	version  string
	provider pulumi.ProviderResource
	// deployments are created after every other object of the install, and are deleted before them.
	deployments []pulumi.Resource
}

// NewInstall installs Flux, and waits until its controllers run. Where `flux install` ran before,
// it takes the objects over without recreating any.
//
// Each object is a Pulumi resource of its own. The CRDs and the namespace are retained when the install is
// removed, since deleting them would delete every Flux object in the cluster.
//
// Give it a provider from NewProvider. Without one, it creates a provider from the stack's kubernetes: settings.
func NewInstall(ctx *pulumi.Context, name string, args *InstallArgs, opts ...pulumi.ResourceOption) (*Install, error) {
	install := ExistingInstall(args)
	if err := install.args.Validate(); err != nil {
		return nil, err
	}
	objects, err := install.args.objects(ctx.Context())
	if err != nil {
		return nil, err
	}
	guard, err := ownership.NewGuard(ctx, installToken, name, install.args.Fleet != nil, opts)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	r, err := newRegistrar(ctx, guard, installToken, name, install, opts)
	if err != nil {
		return nil, err
	}
	install.provider = r.provider
	install.version = versionOf(objects)
	if err := install.register(r, objects); err != nil {
		return nil, fmt.Errorf("installing Flux: %w", err)
	}
	return install, guard.Finish(install, install.outputs())
}

// ExistingInstall describes, for SyncArgs, a Flux that another stack or tool has installed. It
// registers nothing, and the result is not a resource to depend on. To stop managing an install that
// this stack has, use KeepInstall.
func ExistingInstall(args *InstallArgs) *Install {
	args = cmp.Or(args, &InstallArgs{})
	return &Install{args: *args, version: strings.TrimPrefix(args.Version, "v")}
}

// Namespace returns the namespace that Flux runs in.
func (i *Install) Namespace() string { return i.args.namespace() }

// Version returns Flux's version, such as 2.9.5. For a Flux that is managed elsewhere it is the version in the arguments, if
// they have one.
func (i *Install) Version() string { return i.version }

// versionOf returns the version that the manifests' controllers are labelled with, or "".
func versionOf(objects []object) string {
	for _, o := range objects {
		if o.kind() == "Deployment" && o.version() != "" {
			return strings.TrimPrefix(o.version(), "v")
		}
	}
	return ""
}

func (i *Install) outputs() pulumi.Map {
	return pulumi.Map{"namespace": pulumi.String(i.Namespace()), "version": pulumi.String(i.Version())}
}

// newComponent registers a component whose objects this Flux reconciles. By default the component uses the
// install's provider.
func (i *Install) newComponent(ctx *pulumi.Context, guard *ownership.Guard, token, name string, component ownership.Component, opts []pulumi.ResourceOption) (registrar, error) {
	if i.provider != nil {
		opts = append([]pulumi.ResourceOption{pulumi.Providers(i.provider)}, opts...)
	} else {
		guard.Require(func() error { return checkInstallStays(ctx, guard, token, name) })
	}
	return newRegistrar(ctx, guard, token, name, component, opts)
}

// dependentOutputs returns the outputs of a component that newComponent registered.
func (i *Install) dependentOutputs(guard *ownership.Guard) pulumi.Map {
	if i.provider == nil || !guard.Checks() {
		return pulumi.Map{}
	}
	return pulumi.Map{ownership.InstallOutput: i.URN()}
}

// register writes the Deployments last, so that the old Flux keeps running if the cluster rejects a newer CRD.
func (i *Install) register(r registrar, objects []object) error {
	var earlier []pulumi.Resource
	for stage := range stageCount {
		after := pulumi.DependsOn(earlier)
		for _, o := range objects {
			if stageOf(o) != stage {
				continue
			}
			resource, err := r.register(o, append(i.prepare(o), after)...)
			if err != nil {
				return err
			}
			earlier = append(earlier, resource)
			if stage == controllerStage {
				i.deployments = append(i.deployments, resource)
			}
		}
	}
	return nil
}

const (
	namespaceStage = iota
	supportStage
	controllerStage
	stageCount
)

func stageOf(o object) int {
	switch o.kind() {
	case "Namespace":
		return namespaceStage
	case "Deployment":
		return controllerStage
	default:
		return supportStage
	}
}

// prepare applies the install's settings to an object, and returns the options for its resource.
func (i *Install) prepare(o object) []pulumi.ResourceOption {
	if i.args.Force {
		o.annotate(patchForce, "true")
		o.protectFromGit()
	}
	switch o.kind() {
	case "Service", "ResourceQuota":
		// A Service is ready only once its Deployment is, which waits for the Service.
		o.annotate(skipAwait, "true")
	case "ServiceAccount":
		merge(o, i.args.Controllers[Controller(o.name())].ServiceAccountAnnotations, "metadata", "annotations")
	case "Deployment":
		i.args.applyControllerSettings(o)
		return []pulumi.ResourceOption{withTimeout(cmp.Or(i.args.Timeout, fleetstack.DefaultInstallTimeout))}
	}
	return nil
}
