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

// ConfigurationSettings are what only ARM knows of a sync.
type ConfigurationSettings struct {
	// Scope is cluster, the default, or namespace, which lets the sync change only its own.
	Scope string `yaml:"scope"`
	// Adopt takes over a configuration of this name that the cluster has. ARM does not give its
	// secrets back, so the sync must hold them all.
	Adopt bool `yaml:"adopt"`
	// Wait is how long ARM holds an update until the kustomizations have reconciled. The default is
	// the sum of the timeouts. A fleet, and a sync without a gate, do not wait in ARM.
	Wait time.Duration `yaml:"wait"`
}

// ConfigurationArgs are the arguments of NewConfiguration.
type ConfigurationArgs struct {
	// Cluster is the resource ID of an AKS or Arc cluster that has the extension.
	Cluster pulumi.StringInput
	// Sync is what to pull. The configuration is named as the component is, unless ObjectName says
	// otherwise. Give credentials as plain text: they are encoded here.
	Sync gitops.Sync
	ConfigurationSettings
	// BuiltIns are facts about the cluster, as for NewFlux.
	BuiltIns pulumi.StringMap
}

// Configuration is one Flux configuration.
type Configuration struct {
	pulumi.ResourceState

	// PublicKey is the deploy key that the cluster makes for an SSH source that has none.
	PublicKey pulumi.StringOutput
}

// NewConfiguration makes the cluster's Flux pull one sync.
//
// In ARM, deleting a configuration that prunes deletes its workloads. So unless the sync says
// DeleteWorkloads, such a one is left in place when it is removed from the stack, and a change that
// would replace it, or drop one of its pruning kustomizations, is refused.
func NewConfiguration(ctx *pulumi.Context, name string, args *ConfigurationArgs, opts ...pulumi.ResourceOption) (*Configuration, error) {
	at, syncs := check.New(), gitops.Syncs{name: args.Sync}
	validateCluster(at, args.Cluster)
	args.validate(at)
	validateSyncs(at, syncs, withBuiltIns(nil, args.BuiltIns))
	if err := at.Err(); err != nil {
		return nil, err
	}
	configuration := new(Configuration)
	s, err := newSite(ctx, declaration{kind: "Configuration", name: name, component: configuration, cluster: args.Cluster}, opts)
	if err != nil {
		return nil, err
	}
	defer s.guard.Close()
	c := carried{syncs.WithDefaults(Namespace)[name], args.ConfigurationSettings, withBuiltIns(s, args.BuiltIns), nil}
	s.require(func(id azure.ID) error { return c.checkChange(s, id) })
	resource, err := s.registerConfiguration(name, c)
	if err != nil {
		return nil, err
	}
	configuration.PublicKey = resource.RepositoryPublicKey
	return configuration, s.guard.Finish(configuration, pulumi.Map{"publicKey": configuration.PublicKey})
}

// carried is a sync, with its defaults spelt out, on its way into ARM.
type carried struct {
	gitops.Sync
	settings ConfigurationSettings
	builtIns pulumi.StringMap
	fleet    *fleetstack.Fleet
}

func (c carried) scope() string { return cmp.Or(c.settings.Scope, "cluster") }

// guardsWorkloads reports whether deleting the configuration would delete workloads unasked.
func (c carried) guardsWorkloads() bool { return !c.DeleteWorkloads && prunes(c.Sync) }

func prunes(sync gitops.Sync) bool {
	for _, k := range sync.Kustomizations {
		if k.Prune {
			return true
		}
	}
	return false
}

// checkChange compares with what ARM has. A fleet does that itself, and can take the two steps.
func (c carried) checkChange(s *site, id azure.ID) error {
	var old struct {
		Scope, Namespace string
		Kustomizations   map[string]struct{ Prune bool }
	}
	if c.fleet != nil || c.DeleteWorkloads {
		return nil
	}
	err := s.lookUp(id, "FluxConfiguration", c.ObjectName, &old)
	if azurenative.IsNotFound(s.ctx, err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the configuration %s to check that no workload would be deleted: %w; "+
			"check that this account may read it, and try again", c.ObjectName, err)
	}
	for _, key := range check.Keys(old.Kustomizations) {
		_, stays := c.Kustomizations[key]
		if replaced := old.Namespace != c.Namespace || !strings.EqualFold(old.Scope, c.scope()); old.Kustomizations[key].Prune && (replaced || !stays) {
			return azure.ErrWouldPrune(c.ObjectName, key, replaced)
		}
	}
	return nil
}

func (s *site) registerConfiguration(name string, c carried, opts ...pulumi.ResourceOption) (*configurationResource, error) {
	opts = s.options(append(opts, bounded(), s.adopting(c.settings.Adopt, azure.ID.Configurations, c.ObjectName),
		// Flux's errors quote the manifests, with the secrets filled in.
		pulumi.AdditionalSecretOutputs([]string{"statuses", "errorMessage", "properties"}),
		// A fleet deletes configurations itself, after it has made that safe.
		pulumi.RetainOnDelete(c.fleet != nil || c.guardsWorkloads()))...)
	resource, body := new(configurationResource), c.body()
	if c.Git == nil || providerOf(c.Git) != "GitHub" {
		opts = append(opts, s.claimConfiguration(configurationToken, name, c.ObjectName))
		return resource, register(s.ctx, configurationToken, name, configurationArgs{s.onCluster(), body, c.ObjectName}, resource, opts...)
	}
	opts = append(opts, s.claimConfiguration(genericToken, name, c.ObjectName))
	return resource, register(s.ctx, genericToken, name, genericArgs{
		APIVersion: "2025-04-01", ResourceGroupName: s.part(group), ResourceProviderNamespace: s.part(resourceProvider),
		ParentResourcePath: s.part(func(id azure.ID) string {
			return resourceType(id) + "/" + id.Name + "/providers/Microsoft.KubernetesConfiguration"
		}),
		ResourceType: "fluxConfigurations", ResourceName: c.ObjectName, Properties: body,
	}, resource, opts...)
}

func (c carried) body() configurationBody {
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
		body.WaitForReconciliation, body.ReconciliationWaitDuration = true, fmt.Sprintf("PT%dM", minutes)
	}
	return body
}

func seconds(d time.Duration) int { return int(d / time.Second) }
