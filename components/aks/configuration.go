package aks

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// ConfigurationSettings are the settings of a sync that exist only in ARM.
type ConfigurationSettings struct {
	// Scope is cluster, the default, or namespace, which restricts the sync to its own namespace.
	Scope string `yaml:"scope"`
	// Adopt takes over the cluster's existing configuration of this name. ARM does not return a configuration's
	// secrets, so the sync must include them all.
	Adopt bool `yaml:"adopt"`
	// Wait is how long ARM waits, in an update, for the kustomizations to reconcile. The default is the sum of the
	// timeouts. ARM does not wait in a fleet, or for a sync with gate: false.
	Wait time.Duration `yaml:"wait"`
}

// ConfigurationArgs are the arguments of NewConfiguration.
type ConfigurationArgs struct {
	// Cluster is the resource ID of an AKS or Arc cluster that has the extension.
	Cluster pulumi.StringInput
	// Sync is what to pull. The configuration gets the component's name, unless ObjectName is set. Give
	// credentials as plain text, not in base64.
	Sync gitops.Sync
	ConfigurationSettings
	// BuiltIns are values that describe the cluster, as for NewFlux.
	BuiltIns pulumi.StringMap
}

// Configuration is one Flux configuration.
type Configuration struct {
	pulumi.ResourceState

	// PublicKey is the deploy key that the cluster generates for an SSH source that has none.
	PublicKey pulumi.StringOutput
}

// NewConfiguration makes the cluster's Flux pull one sync.
//
// In ARM, deleting a configuration that prunes also deletes its workloads. Unless the sync sets DeleteWorkloads,
// such a configuration is therefore retained when it is removed from the stack. A change that would replace it, or
// remove one of its pruning kustomizations, is rejected.
func NewConfiguration(ctx *pulumi.Context, name string, args *ConfigurationArgs, opts ...pulumi.ResourceOption) (*Configuration, error) {
	at := check.New()
	syncs := gitops.Syncs{name: args.Sync}
	validateCluster(at, args.Cluster)
	args.validate(at)
	validateSyncs(at, syncs, withBuiltIns(nil, args.BuiltIns))
	if err := at.Err(); err != nil {
		return nil, err
	}
	configuration := new(Configuration)
	r, err := newRegistrar(ctx, declaration{kind: "Configuration", name: name, component: configuration, cluster: args.Cluster}, opts)
	if err != nil {
		return nil, err
	}
	defer r.guard.Close()
	c := configurationSpec{Sync: syncs.WithDefaults(fluxNamespace)[name], settings: args.ConfigurationSettings, builtIns: withBuiltIns(r, args.BuiltIns)}
	r.require(func(id azure.ID) error { return c.checkChange(r, id) })
	resource, err := r.registerConfiguration(name, c)
	if err != nil {
		return nil, err
	}
	configuration.PublicKey = resource.RepositoryPublicKey
	return configuration, r.guard.Finish(configuration, pulumi.Map{"publicKey": configuration.PublicKey})
}

// configurationSpec is a sync, with its defaults filled in, and all else that its ARM configuration is built from.
type configurationSpec struct {
	gitops.Sync
	settings ConfigurationSettings
	builtIns pulumi.StringMap
	fleet    *fleetstack.Fleet
}

func (c configurationSpec) scope() string { return cmp.Or(c.settings.Scope, "cluster") }

// mustBeRetained reports whether deleting the configuration would delete workloads that the user wants to keep.
func (c configurationSpec) mustBeRetained() bool { return !c.DeleteWorkloads && prunes(c.Sync) }

func prunes(sync gitops.Sync) bool {
	for _, k := range sync.Kustomizations {
		if k.Prune {
			return true
		}
	}
	return false
}

// checkChange compares the configuration with the one in ARM, and rejects a change that would delete workloads. It
// is skipped in a fleet, where the rollout makes this check itself and can turn pruning off first.
func (c configurationSpec) checkChange(r *registrar, id azure.ID) error {
	var old struct {
		Scope, Namespace string
		Kustomizations   map[string]struct{ Prune bool }
	}
	if c.fleet != nil || c.DeleteWorkloads {
		return nil
	}
	err := r.lookUp(id, "FluxConfiguration", c.ObjectName, &old)
	if azurenative.IsNotFound(r.ctx, err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the configuration %s to check that no workload would be deleted: %w; "+
			"check that this account may read it, and try again", c.ObjectName, err)
	}
	replaced := old.Namespace != c.Namespace || !strings.EqualFold(old.Scope, c.scope())
	for _, key := range check.Keys(old.Kustomizations) {
		_, stays := c.Kustomizations[key]
		if old.Kustomizations[key].Prune && (replaced || !stays) {
			return azure.ErrWouldPrune(c.ObjectName, key, replaced)
		}
	}
	return nil
}

func (r *registrar) registerConfiguration(name string, c configurationSpec, opts ...pulumi.ResourceOption) (*configurationResource, error) {
	opts = r.options(append(opts, withARMTimeout(), r.importOption(c.settings.Adopt, azure.ID.Configurations, c.ObjectName),
		// These outputs are secret because Flux's errors quote the manifests after substitution.
		pulumi.AdditionalSecretOutputs([]string{"statuses", "errorMessage", "properties"}),
		// A rollout deletes configurations itself, after it has turned their pruning off.
		pulumi.RetainOnDelete(c.fleet != nil || c.mustBeRetained()))...)
	resource := new(configurationResource)
	body := c.body()
	if c.Git == nil || providerOf(c.Git) != "GitHub" {
		opts = append(opts, r.claimConfiguration(configurationToken, name, c.ObjectName))
		return resource, register(r.ctx, configurationToken, name, configurationArgs{r.onCluster(), body, c.ObjectName}, resource, opts...)
	}
	// The GitHub provider needs a later API version than the typed resource has.
	opts = append(opts, r.claimConfiguration(genericToken, name, c.ObjectName))
	return resource, register(r.ctx, genericToken, name, genericArgs{
		APIVersion: "2025-04-01", ResourceGroupName: r.fromID(group), ResourceProviderNamespace: r.fromID(resourceProvider),
		ParentResourcePath: r.fromID(func(id azure.ID) string {
			return resourceType(id) + "/" + id.Name + "/providers/Microsoft.KubernetesConfiguration"
		}),
		ResourceType: "fluxConfigurations", ResourceName: c.ObjectName, Properties: body,
	}, resource, opts...)
}

func (c configurationSpec) body() configurationBody {
	body := configurationBody{Scope: c.scope(), Namespace: c.Namespace, Suspend: &c.Suspend, Kustomizations: map[string]kustomization{}}
	credentials := c.describeSource(&body)
	values := c.values()
	body.ConfigurationProtectedSettings = c.protectedSettings(credentials, values)

	wait := c.Timeout
	for key, k := range c.Kustomizations {
		wait += k.Timeout
		body.Kustomizations[key] = kustomization{
			Path: values.Expand(k.Path), DependsOn: k.DependsOn, Prune: &k.Prune, Force: &k.Force, Wait: k.Wait,
			SyncIntervalInSeconds: seconds(k.Interval), TimeoutInSeconds: seconds(k.Timeout), RetryIntervalInSeconds: seconds(k.RetryInterval),
			PostBuild: c.postBuild(k, values),
		}
	}
	if c.Awaited() && c.fleet == nil {
		minutes := (cmp.Or(c.settings.Wait, min(wait, armTimeout)) + time.Minute - 1) / time.Minute
		body.WaitForReconciliation = true
		body.ReconciliationWaitDuration = fmt.Sprintf("PT%dM", minutes)
	}
	return body
}

func seconds(d time.Duration) int { return int(d / time.Second) }
