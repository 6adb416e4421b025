package aks

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/output"
	"github.com/fluxfleet/fluxfleet/components/internal/syncoutput"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// ConfigurationSettings are the settings of a sync that exist only in ARM.
type ConfigurationSettings struct {
	// Scope is cluster, the default, or namespace, which restricts the sync to its own namespace. No cluster-scoped sync
	// may share that namespace.
	Scope string `yaml:"scope" enum:"cluster,namespace" default:"cluster"`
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
	PublicKey pulumi.StringOutput `pulumi:"publicKey"`
	// Outputs have one sync, under the component's name.
	gitops.Outputs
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
	c := configurationSpec{
		name: name, Sync: syncs.WithDefaults(fluxNamespace)[name], armKeys: armKeys(name, args.Sync), settings: args.ConfigurationSettings, builtIns: withBuiltIns(r, args.BuiltIns),
	}
	r.require(func(id azure.ID) error { return c.checkChange(r, id) })
	resource, err := r.registerConfiguration(name, c)
	if err != nil {
		return nil, err
	}
	configuration.PublicKey = resource.RepositoryPublicKey
	configuration.Outputs = syncoutput.Collect(ctx, map[string]syncoutput.Written{name: c.written(resource)})
	return configuration, r.guard.Finish(configuration, output.Of(configuration))
}

// configurationSpec is a sync, with its defaults filled in, and all else that its ARM configuration is built from.
type configurationSpec struct {
	name string
	gitops.Sync
	// armKeys holds the name in ARM of each kustomization.
	armKeys  map[string]string
	settings ConfigurationSettings
	builtIns pulumi.StringMap
	fleet    *fleetstack.Fleet
}

// armKeys returns the name in ARM of each kustomization of a sync without its defaults. The extension names an object after the
// configuration and that name, so an ObjectName is how to choose a name that cannot be a key, such as one with a dot.
func armKeys(name string, sync gitops.Sync) map[string]string {
	prefix := fluxapi.KustomizationName(cmp.Or(sync.ObjectName, name), "")
	keys := map[string]string{}
	for key, k := range sync.Kustomizations {
		keys[key] = cmp.Or(strings.TrimPrefix(k.ObjectName, prefix), key)
	}
	return keys
}

func (c configurationSpec) scope() string { return cmp.Or(c.settings.Scope, "cluster") }

// isAwaited reports whether ARM waits until Flux has applied the configuration.
func (c configurationSpec) isAwaited() bool { return c.Awaited() && c.fleet == nil }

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

// checkChange compares the configuration with its neighbours and with the one in ARM, and rejects a change that would delete
// workloads. It is skipped in a fleet, where the rollout makes these checks itself and can turn pruning off first.
func (c configurationSpec) checkChange(r *registrar, id azure.ID) error {
	var old struct {
		Scope, Namespace string
		Kustomizations   map[string]struct{ Prune bool }
	}
	if c.fleet != nil {
		return nil
	}
	if err := c.checkScope(r.ctx, id); err != nil {
		return err
	}
	err := r.provider.LookUp(configurationOf(id, c.ObjectName), &old)
	if errors.Is(err, azurenative.ErrOtherSubscription) {
		return err
	}
	if c.DeleteWorkloads || azurenative.IsNotFound(r.ctx, err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the configuration %s to check that no workload would be deleted: %w; "+
			"check that this account may read it, and try again", c.ObjectName, err)
	}
	replaced := old.Namespace != c.Namespace || !strings.EqualFold(old.Scope, c.scope())
	for _, key := range check.Keys(old.Kustomizations) {
		stays := slices.Contains(slices.Collect(maps.Values(c.armKeys)), key)
		if old.Kustomizations[key].Prune && (replaced || !stays) {
			return azure.ErrWouldPrune(c.ObjectName, key, replaced)
		}
	}
	return nil
}

func (r *registrar) registerConfiguration(name string, c configurationSpec, opts ...pulumi.ResourceOption) (*configurationResource, error) {
	token, provider := configurationToken, r.provider
	if c.Git != nil && providerOf(c.Git) == "GitHub" {
		v3, err := r.provider.AtV3()
		if err != nil {
			return nil, err
		}
		token, provider = gitHubConfigurationToken, v3
	}
	generic, err := r.retainGeneric(name, c.ObjectName)
	if err != nil {
		return nil, err
	}
	opts = append(opts, pulumi.Parent(r.parent), provider.Option(), withARMTimeout(), pulumi.DependsOn(generic),
		r.importOption(c.settings.Adopt || len(generic) > 0, azure.ID.Configurations, c.ObjectName),
		r.claim(token, name, azure.ID.Configurations, c.ObjectName),
		// These outputs are secret because Flux's errors quote the manifests after substitution.
		pulumi.AdditionalSecretOutputs([]string{"statuses", "errorMessage", "properties"}),
		// A rollout deletes configurations itself, after it has turned their pruning off.
		pulumi.RetainOnDelete(c.fleet != nil || c.mustBeRetained()))
	resource := new(configurationResource)
	return resource, register(r.ctx, token, name, configurationArgs{r.onCluster(), c.body(r.ctx), c.ObjectName}, resource, opts...)
}

func (c configurationSpec) body(ctx *pulumi.Context) configurationBody {
	body := configurationBody{Scope: c.scope(), Namespace: c.Namespace, Suspend: &c.Suspend, Kustomizations: map[string]kustomization{}}
	credentials := c.describeSource(&body)
	values := c.values()
	body.ConfigurationProtectedSettings = c.protectedSettings(credentials, values)

	shown := sync.OnceValue(func() pulumi.StringMapOutput { return values.Shown(ctx, c.fleet != nil) })
	wait := c.Timeout
	for key, k := range c.Kustomizations {
		wait += k.Timeout
		dependsOn := slices.Clone(k.DependsOn)
		for i, other := range dependsOn {
			dependsOn[i] = cmp.Or(c.armKeys[other], other)
		}
		body.Kustomizations[c.armKeys[key]] = kustomization{
			Path: values.Expand(k.Path), DependsOn: dependsOn, Prune: &k.Prune, Force: &k.Force, Wait: k.Wait,
			SyncIntervalInSeconds: seconds(k.Interval), TimeoutInSeconds: seconds(k.Timeout), RetryIntervalInSeconds: seconds(k.RetryInterval),
			PostBuild: c.postBuild(k, values, shown),
		}
	}
	if c.isAwaited() {
		minutes := (cmp.Or(c.settings.Wait, min(wait, armTimeout)) + time.Minute - 1) / time.Minute
		body.WaitForReconciliation = true
		body.ReconciliationWaitDuration = fmt.Sprintf("PT%dM", minutes)
	}
	return body
}

func seconds(d time.Duration) int { return int(d / time.Second) }
