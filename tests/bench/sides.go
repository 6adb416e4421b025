package main

import (
	"cmp"
	"context"
	"fmt"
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
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ourRollout does everything that the rollout command does, starting with reading the fleet file.
func ourRollout(ctx context.Context, w *work) error {
	f, err := fleet.Load(w.file())
	if err != nil {
		return err
	}
	var options rollout.Options
	if *verbose {
		begun := time.Now()
		options.OnEvent = func(e rollout.Event) {
			fmt.Fprintf(os.Stderr, "%6.3f %s %s\n", time.Since(begun).Seconds(), e.Cluster, e.Message)
		}
	}
	driver, err := rollout.Open(ctx, f, options)
	if err != nil {
		return err
	}
	defer driver.Close()
	_, err = driver.Rollout(ctx, rollout.Request{})
	return err
}

// each calls a function for all clusters at once. The sides that use it are given the commit, and run no pre-check.
func (w *work) each(ctx context.Context, do func(*benchsupport.Cluster) error) error {
	f, err := fleet.Load(w.file())
	if err != nil {
		return err
	}
	var all errgroup.Group
	for _, c := range w.clusters {
		all.Go(func() error {
			cluster, err := benchsupport.Connect(ctx, c.Name, f.Clusters[c.Name], w.name, w.commit)
			if err != nil {
				return err
			}
			return do(cluster)
		})
	}
	return all.Wait()
}

// stockLoop keeps the same resources in one stack a cluster, as the Automation API's examples do.
func stockLoop(ctx context.Context, w *work) error {
	return w.each(ctx, func(cluster *benchsupport.Cluster) error {
		stack, err := auto.UpsertStackInlineSource(ctx, cluster.Name, "bench", func(ctx *pulumi.Context) error {
			kubeconfig, _ := cluster.Kubeconfig()
			provider, err := flux.NewProvider(ctx, "cluster", &flux.ProviderArgs{Kubeconfig: pulumi.String(kubeconfig.Path)})
			if err != nil {
				return err
			}
			install, err := flux.NewInstall(ctx, "flux", &flux.InstallArgs{}, pulumi.Provider(provider))
			if err == nil {
				builtIns := pulumi.StringMap{fluxapi.ClusterNameVariable: pulumi.String(cluster.Name)}
				_, err = flux.NewSync(ctx, "sync", &flux.SyncArgs{Install: install, Syncs: cluster.Syncs(), BuiltIns: builtIns, Gated: true}, pulumi.Provider(provider))
			}
			return err
		}, auto.WorkDir(w.workspace(cluster.Name)), auto.EnvVars(map[string]string{"PULUMI_BACKEND_URL": "file://" + filepath.Join(w.dir, "state")}))
		if err == nil {
			_, err = stack.Up(ctx)
		}
		if err != nil {
			return err
		}
		return cluster.AwaitHealthy(ctx)
	})
}

func (w *work) workspace(cluster string) string {
	dir := filepath.Join(w.dir, cluster)
	_ = os.MkdirAll(dir, 0o700) // Pulumi reports a folder that is missing
	return dir
}

// floor applies the same objects directly, one after another, and waits.
func floor(ctx context.Context, w *work) error {
	parts := []fleetstack.Part{fleetstack.Sync}
	if w.isFirst {
		parts = []fleetstack.Part{fleetstack.Flux, fleetstack.Sync}
	}
	err := w.each(ctx, func(cluster *benchsupport.Cluster) error {
		for _, part := range parts {
			resources, err := cluster.Reveal(ctx, part)
			if err != nil {
				return err
			}
			order := []any{"Kustomization", "GitRepository", "Deployment", "", "ConfigMap", "CustomResourceDefinition", "Namespace"}
			rank := func(r stacks.Resource) int {
				return cmp.Or(slices.Index(order, r.Inputs["kind"])+1, slices.Index(order, "")+1)
			}
			slices.SortStableFunc(resources, func(a, b stacks.Resource) int { return rank(b) - rank(a) })
			var token []string // of the values' resource versions, as the component makes it
			for _, resource := range resources {
				o := &unstructured.Unstructured{Object: resource.Inputs}
				if o.GetKind() == "Kustomization" {
					_ = unstructured.SetNestedField(o.Object, strings.Join(token, "-"), "spec", "postBuild", "substitute", fluxapi.ValuesTokenVariable)
				}
				applied, err := apply(ctx, cluster, o)
				if err != nil {
					return err
				}
				if o.GetKind() == "ConfigMap" || o.GetKind() == "Secret" {
					token = append(token, "v"+applied.GetResourceVersion())
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.waited.time(func() error {
		return w.each(ctx, func(cluster *benchsupport.Cluster) error { return cluster.AwaitHealthy(ctx) })
	})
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
