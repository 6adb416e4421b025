package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/benchsupport"
	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// baseline is the job of a method that ours is compared with. It is given the commit, and runs no pre-check.
type baseline struct {
	dir, sync, commit string
	isInstalled       bool
}

// asChild returns the child that runs a method, with the arguments that side.rollOut gives it.
func asChild(method func(baseline, context.Context) error) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		if len(args) != 4 {
			return fmt.Errorf("want a folder, a sync, a commit and whether Flux is installed, not %q", args)
		}
		return method(baseline{dir: args[0], sync: args[1], commit: args[2], isInstalled: args[3] == "true"}, ctx)
	}
}

// each calls a function for all clusters at once.
func (b baseline) each(ctx context.Context, do func(*benchsupport.Cluster) error) error {
	f, err := fleet.Load(filepath.Join(b.dir, "fleet.yaml"))
	if err != nil {
		return err
	}
	var all errgroup.Group
	for name, description := range f.Clusters {
		all.Go(func() error {
			cluster, err := benchsupport.Connect(ctx, name, description, b.sync, b.commit)
			if err != nil {
				return err
			}
			return do(cluster)
		})
	}
	return all.Wait()
}

// stock keeps all resources in one stack for each cluster, as the Automation API's examples do.
func (b baseline) stock(ctx context.Context) error {
	return b.each(ctx, func(cluster *benchsupport.Cluster) error {
		err := b.up(ctx, cluster, cluster.Name, nil, func(ctx *pulumi.Context, provider pulumi.ResourceOption) error {
			install, err := flux.NewInstall(ctx, "flux", nil, provider)
			if err != nil {
				return err
			}
			return registerSync(ctx, cluster, install, provider)
		})
		if err != nil {
			return err
		}
		return cluster.AwaitHealthy(ctx)
	})
}

// careful has two stacks for each cluster, updates the one with the controllers only to install them, and gives
// Pulumi the settings that fluxfleet gives it.
func (b baseline) careful(ctx context.Context) error {
	return b.each(ctx, func(cluster *benchsupport.Cluster) error {
		if !b.isInstalled {
			err := b.up(ctx, cluster, cluster.Name+".flux", benchsupport.PulumiSettings(true), func(ctx *pulumi.Context, provider pulumi.ResourceOption) error {
				_, err := flux.NewInstall(ctx, "flux", nil, provider)
				return err
			})
			if err != nil {
				return err
			}
		}
		err := b.up(ctx, cluster, cluster.Name+".sync", benchsupport.PulumiSettings(false), func(ctx *pulumi.Context, provider pulumi.ResourceOption) error {
			return registerSync(ctx, cluster, flux.ExistingInstall(nil), provider)
		})
		if err != nil {
			return err
		}
		return cluster.AwaitHealthy(ctx)
	})
}

// up updates a stack through the stock Automation API.
func (b baseline) up(ctx context.Context, cluster *benchsupport.Cluster, name string, settings map[string]string, register func(*pulumi.Context, pulumi.ResourceOption) error) error {
	program := func(ctx *pulumi.Context) error {
		kubeconfig, _ := cluster.Kubeconfig()
		provider, err := flux.NewProvider(ctx, "cluster", &flux.ProviderArgs{Kubeconfig: pulumi.String(kubeconfig.Path)})
		if err != nil {
			return err
		}
		return register(ctx, pulumi.Provider(provider))
	}
	workspace := filepath.Join(b.dir, name)
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return err
	}
	env := map[string]string{"PULUMI_BACKEND_URL": "file://" + filepath.Join(b.dir, "state")}
	maps.Copy(env, settings)
	stack, err := auto.UpsertStackInlineSource(ctx, name, "bench", program, auto.WorkDir(workspace), auto.EnvVars(env))
	if err != nil {
		return err
	}
	_, err = stack.Up(ctx)
	return err
}

func registerSync(ctx *pulumi.Context, cluster *benchsupport.Cluster, install *flux.Install, provider pulumi.ResourceOption) error {
	builtIns := pulumi.StringMap{fluxapi.ClusterNameVariable: pulumi.String(cluster.Name)}
	_, err := flux.NewSync(ctx, "sync", &flux.SyncArgs{Install: install, Syncs: cluster.Syncs(), BuiltIns: builtIns, Gated: true}, provider)
	return err
}

// floor applies the same objects directly, without Pulumi. It prints how many seconds it then waited for Flux.
func (b baseline) floor(ctx context.Context) error {
	parts := []fleetstack.Part{fleetstack.Flux, fleetstack.Sync}
	if b.isInstalled {
		parts = parts[1:]
	}
	err := b.each(ctx, func(cluster *benchsupport.Cluster) error {
		for _, part := range parts {
			if err := applyPart(ctx, cluster, part); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var waited series
	err = waited.time(func() error {
		return b.each(ctx, func(cluster *benchsupport.Cluster) error { return cluster.AwaitHealthy(ctx) })
	})
	fmt.Println(waited[0])
	return err
}

// applyPart applies the objects of one stack, one after another.
func applyPart(ctx context.Context, cluster *benchsupport.Cluster, part fleetstack.Part) error {
	resources, err := cluster.Reveal(ctx, part)
	if err != nil {
		return err
	}
	order := map[any]int{"Namespace": -3, "CustomResourceDefinition": -2, "ConfigMap": -1, "Deployment": 1, "GitRepository": 2, "Kustomization": 3}
	slices.SortStableFunc(resources, func(a, b stacks.Resource) int { return cmp.Compare(order[a.Inputs["kind"]], order[b.Inputs["kind"]]) })
	var token []string // of the values' resource versions, as the component makes it
	for _, resource := range resources {
		o := &unstructured.Unstructured{Object: resource.Inputs}
		if o.GetKind() == "Kustomization" {
			err := unstructured.SetNestedField(o.Object, strings.Join(token, "-"), "spec", "postBuild", "substitute", fluxapi.ValuesTokenVariable)
			if err != nil {
				return err
			}
		}
		applied, err := apply(ctx, cluster, o)
		if err != nil {
			return err
		}
		if o.GetKind() == "ConfigMap" || o.GetKind() == "Secret" {
			token = append(token, "v"+applied.GetResourceVersion())
		}
	}
	return nil
}

// apply tries again while a new kind is not served yet.
func apply(ctx context.Context, cluster *benchsupport.Cluster, o *unstructured.Unstructured) (applied *unstructured.Unstructured, err error) {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	for range 200 {
		applied, err = cluster.Client.Resource(resource).Namespace(o.GetNamespace()).Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: fluxapi.FluxFieldManager, Force: true})
		if !apierrors.IsNotFound(err) {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return applied, err
}
