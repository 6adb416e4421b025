package flux

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// SyncArgs say what a cluster's Flux pulls.
type SyncArgs struct {
	// Install is the Flux that does the work, from NewInstall or ExistingInstall. The default is
	// one that already runs in DefaultNamespace.
	Install *Install
	// Syncs are the sources, and what is applied from each.
	Syncs gitops.Syncs
	// BuiltIns are facts about the cluster, such as cluster_name. They join the values of each sync
	// that has some, and can be used in any path.
	BuiltIns pulumi.StringMap
	// Identities holds, by namespace, the cloud identity that its syncs sign in as.
	Identities map[string]Identity
	// Gated says that the caller watches the kustomizations itself, as a fleet's rollout does. The
	// update then waits for the sources alone, and Flux does not act on new values until the
	// source is in place.
	Gated bool
}

// Sync is the Flux objects of one or more syncs.
type Sync struct {
	pulumi.ResourceState

	// WebhookPaths holds, by sync, the path at which its Receiver listens behind the Service
	// webhook-receiver. It is secret.
	WebhookPaths pulumi.StringMapOutput
}

// NewSync makes Flux pull the syncs, and waits until it reports them ready. It writes the values,
// then the source, waits for its artifact, and then writes the kustomizations, so that a commit and
// its values arrive together.
//
// It uses the provider that it is given, or else that of the Install.
func NewSync(ctx *pulumi.Context, name string, args *SyncArgs, opts ...pulumi.ResourceOption) (*Sync, error) {
	args = cmp.Or(args, &SyncArgs{})
	if err := args.Validate(); err != nil {
		return nil, err
	}
	install, component := args.install(), new(Sync)
	guard, err := ownership.NewGuard(ctx, syncToken, name, args.Gated, opts)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	r, err := install.newComponent(ctx, guard, syncToken, name, component, opts)
	if err != nil {
		return nil, err
	}
	syncs := args.Syncs.WithDefaults(install.Namespace())
	namespaces, err := registerNamespaces(r, syncs, args)
	if err != nil {
		return nil, err
	}
	paths := pulumi.StringMap{}
	for _, name := range check.Keys(syncs) {
		w := syncWriter{Sync: syncs[name], name: name, args: args, registrar: r, after: namespaces[syncs[name].Namespace]}
		if err := w.write(); err != nil {
			return nil, fmt.Errorf("sync %s: %w", name, err)
		}
		if w.Receiver != nil {
			paths[name] = w.webhookPath()
		}
	}
	component.WebhookPaths = pulumi.ToSecret(paths.ToStringMapOutput()).(pulumi.StringMapOutput)
	return component, guard.Finish(component, install.dependentOutputs(guard))
}

func (a *SyncArgs) install() *Install { return cmp.Or(a.Install, ExistingInstall(nil)) }

// Validate reports every mistake, one a line. NewSync calls it.
func (a *SyncArgs) Validate() error {
	top, flux := check.New(), a.install().args
	top.At("syncs").Include(a.Syncs.Validate(flux.namespace(), a.BuiltIns))
	for _, name := range check.Keys(a.Syncs) {
		at, sync := top.At("syncs", name), a.Syncs[name]
		needs := func(at check.Place, c Controller) {
			if !flux.Runs(c) {
				at.Fail("needs %s, which is not installed; add it to components", c)
			}
		}
		needs(at, SourceController)
		if len(sync.Kustomizations) > 0 {
			needs(at.At("kustomizations"), KustomizeController)
		}
		if sync.Receiver != nil {
			needs(at.At("receiver"), NotificationController)
		}
		flux.validateNamespace(at.At("namespace"), sync.Namespace)
		if sync.Git != nil {
			flux.validateGit(at.At("git"), sync.Git)
		}
		flux.validateImages(at, sync)
		for _, other := range check.Keys(a.Syncs) {
			own := fluxapi.PushSource(name)
			if sync.ImageUpdates != nil && sync.ImageUpdates.Git != nil && (other == own || a.Syncs[other].ObjectName == own) {
				at.At("imageUpdates", "git").Fail("its objects would be named %s, as are those of the sync %s; rename one", own, other)
			}
		}
	}
	return top.Err()
}

func (a *InstallArgs) validateNamespace(at check.Place, namespace string) {
	if all := a.WatchAllNamespaces; all != nil && !*all && namespace != "" && namespace != a.namespace() {
		at.Fail("Flux watches only %s; move the sync there, or remove watchAllNamespaces", a.namespace())
	}
}

func (a *InstallArgs) validateGit(at check.Place, git *gitops.Git) {
	if git.KnownHosts != nil {
		at.Require("sshKey", git.SSHKey != nil, "the private half of a deploy key")
	}
	if git.Provider == "aws" && !a.AtLeast("2.9.0") {
		at.Fail("Flux %s cannot sign in to CodeCommit with a role; use 2.9 or later, or give credentials", a.version())
	}
}

// registerNamespaces returns, for each namespace that holds a sync, what its objects must wait for.
// They come after the controllers and so go before them, while their finalizers can still be cleared.
func registerNamespaces(r registrar, syncs gitops.Syncs, args *SyncArgs) (map[string][]pulumi.Resource, error) {
	install, needed := args.install(), map[string][]object{}
	for _, sync := range syncs {
		needed[sync.Namespace] = nil
	}
	for namespace, identity := range args.Identities {
		needed[namespace] = identity.objects(namespace, &install.args)
	}
	ready := map[string][]pulumi.Resource{}
	for _, namespace := range check.Keys(needed) {
		objects, after := needed[namespace], slices.Clone(install.running)
		if namespace != install.Namespace() {
			o := newObject("v1", "Namespace", "", namespace)
			o.annotate(fieldManager, fluxapi.FieldManager) // as flux, it would erase the labels that `flux create tenant` set
			objects = append([]object{o}, objects...)
		}
		for _, o := range objects {
			resource, err := r.register(o, pulumi.DependsOn(slices.Clone(after)))
			if err != nil {
				return nil, err
			}
			after = append(after, resource)
		}
		ready[namespace] = after
	}
	return ready, nil
}

// syncWriter registers the objects of one sync, whose defaults are spelt out.
type syncWriter struct {
	gitops.Sync
	name      string
	args      *SyncArgs
	registrar registrar
	// after is what the next object waits for.
	after []pulumi.Resource
	// source is the source object, once it is registered.
	source *registered
}

func (w *syncWriter) write() error {
	values, err := w.writeValues()
	if err != nil {
		return err
	}
	if err := w.writeSource(); err != nil {
		return err
	}
	if err := w.writeKustomizations(values); err != nil {
		return err
	}
	if err := w.writeImages(); err != nil {
		return err
	}
	return w.writeReceiver()
}

// register adds an object after all that has been required so far.
func (w *syncWriter) register(o object, opts ...pulumi.ResourceOption) (*registered, error) {
	// These objects are ours to state, also when adopted from Git or after a hand edit.
	o.annotate(patchForce, "true")
	if w.args.install().args.Force {
		o.keepFromGit()
	}
	// They own nothing, so a delete need not wait for the garbage collector to learn of their kinds.
	o.annotate(deletionPropagation, "background")
	return w.registrar.register(o, append(opts, pulumi.DependsOn(w.after))...)
}

// require adds objects side by side, nil ones aside, and makes all later ones wait for them.
func (w *syncWriter) require(objects ...object) ([]*registered, error) {
	var resources []*registered
	for _, o := range objects {
		if o != nil {
			resource, err := w.register(o)
			if err != nil {
				return nil, err
			}
			resources = append(resources, resource)
		}
	}
	for _, resource := range resources {
		w.waitFor(resource)
	}
	return resources, nil
}

func (w *syncWriter) waitFor(resource pulumi.Resource) {
	w.after = append([]pulumi.Resource{resource}, w.after...)
}
