// Package stacks turns the description of one cluster into Pulumi programs.
//
// A description is plain data: each input in it is a literal or a Reference. It comes from a fleet file,
// from stack config (see Main), or from Go code.
//
// Programs need only Cluster, Kubernetes, Flux, Reference, Resource and Main. Resolved, and the methods
// that return it, exist for the packages under automation, and may change in any release.
package stacks

import (
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// Cluster describes a cluster and what it syncs.
type Cluster struct {
	// Labels are matched by the selectors of a fleet's groups and waves.
	Labels map[string]string `yaml:"labels"`
	// TaskQueue is the Temporal task queue whose workers deploy the cluster. Only those workers need its
	// secrets and credentials. It is ignored outside a fleet.
	TaskQueue string `yaml:"taskQueue"`
	// Kubernetes is any cluster that a kubeconfig reaches. Set exactly one of Kubernetes, EKS and AKS.
	Kubernetes *Kubernetes `yaml:"kubernetes" choice:"kind"`
	// EKS is an EKS cluster. Only its fields with a yaml tag are used here.
	EKS *eks.FluxArgs `yaml:"eks" choice:"kind"`
	// AKS is an AKS or Arc cluster. Only its fields with a yaml tag are used here.
	AKS *aks.FluxArgs `yaml:"aks" choice:"kind"`
	// Flux configures the installation of Flux.
	Flux Flux `yaml:"flux"`
	// Syncs are the sources that the cluster pulls, with the Kustomizations that apply them.
	Syncs gitops.Syncs `yaml:"syncs"`
	// Values are given to every sync. A sync's own values and secrets override them.
	Values pulumi.Map `yaml:"values"`
	// Secrets are given to every sync in the same way.
	Secrets pulumi.Map `yaml:"secrets" secret:"true"`
	// HelmValues are given to every sync. A sync's own Helm values are merged into them.
	HelmValues pulumi.Map `yaml:"helmValues" data:"true"`
}

// kindKeys lists the keys that choose a kind, for messages.
const kindKeys = "kubernetes, eks and aks"

// kind is the one switch on the kind of a cluster. A description that names no kind is invalid, and its
// other keys are validated as those of a plain cluster.
func (c Cluster) kind() kind {
	switch {
	case c.AKS != nil:
		return aksKind{}
	case c.EKS != nil:
		return eksKind{}
	default:
		return kubernetesKind{}
	}
}

// Flux configures a cluster's installation of Flux.
type Flux struct {
	flux.InstallArgs
	// Install, when false, leaves installing the controllers to another tool. The other fields then only
	// describe that installation. The default is true.
	Install *bool `yaml:"install"`
}

// Managed reports whether fluxfleet installs the controllers.
func (f Flux) Managed() bool { return f.Install == nil || *f.Install }

// install returns the install options. If fluxfleet installs Flux, they include the controllers that the
// syncs need.
func (c Cluster) install() *flux.InstallArgs {
	if !c.Flux.Managed() {
		return &c.Flux.InstallArgs
	}
	return new(c.Flux.WithControllersFor(c.Syncs))
}

// syncs returns the syncs, each with the cluster's values merged under its own.
func (c Cluster) syncs() gitops.Syncs {
	merged := gitops.Syncs{}
	for name, sync := range c.Syncs {
		values := inherit(c.Values, sync.Values, sync)
		secrets := inherit(c.Secrets, sync.Secrets, sync)
		sync.Values = values
		sync.Secrets = secrets
		sync.HelmValues = mergeData(c.HelmValues, sync.HelmValues)
		merged[name] = sync
	}
	return merged
}

// inherit adds to a sync's own entries each inherited one that the sync defines neither as a value nor as
// a secret.
func inherit(inherited, own pulumi.Map, sync gitops.Sync) pulumi.Map {
	all := pulumi.Map{}
	for key, value := range inherited {
		if sync.Values[key] == nil && sync.Secrets[key] == nil {
			all[key] = value
		}
	}
	maps.Copy(all, own)
	return all
}

// mergeData merges nested maps, as Helm merges values.
func mergeData(base, overrides pulumi.Map) pulumi.Map {
	merged := make(pulumi.Map, len(base))
	maps.Copy(merged, base)
	for key, value := range overrides {
		if inner, isMap := value.(pulumi.Map); isMap {
			innerBase, _ := merged[key].(pulumi.Map)
			value = mergeData(innerBase, inner)
		}
		merged[key] = value
	}
	return merged
}
