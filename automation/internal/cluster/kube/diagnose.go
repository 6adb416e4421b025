package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Diagnose implements cluster.Cluster.
func (k *Cluster) Diagnose(ctx context.Context, rolledOut bool) (cluster.Advice, error) {
	managesFlux := k.resolved.ManagesFlux()
	wanted := k.resolved.Frozen.Flux
	if managesFlux && !k.isAdmin(ctx) {
		return cluster.Advice{}, errors.New("this account may not install Flux; use one that is cluster-admin, or set flux.install to false")
	}
	installs, err := importer.FindRunning(ctx, k.Client)
	if err != nil && !managesFlux {
		return cluster.Advice{Message: "cannot check which Flux it runs: " + err.Error()}, nil
	}
	if err != nil {
		return cluster.Advice{}, fmt.Errorf("cannot list its Deployments to look for a running Flux: %w", err)
	}
	for _, running := range installs {
		if running.Namespace != k.resolved.Namespace() {
			continue
		}
		if running.Installer == importer.Pulumi && rolledOut {
			return cluster.Advice{}, nil
		}
		return adviseOn(running, wanted), nil
	}
	if len(installs) > 0 {
		return adviseOn(installs[0], wanted), nil
	}
	return cluster.Advice{}, nil
}

// isAdmin reports whether the account has every permission. If that cannot be determined, it assumes so.
func (k *Cluster) isAdmin(ctx context.Context) bool {
	reviews := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
	request := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "authorization.k8s.io/v1",
		"kind":       "SelfSubjectAccessReview",
		"spec":       map[string]any{"resourceAttributes": map[string]any{"group": "*", "resource": "*", "verb": "*"}},
	}}
	review, err := k.Client.Resource(reviews).Create(ctx, request, metav1.CreateOptions{})
	if err != nil {
		return true
	}
	allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
	return allowed
}

// adviseOn compares a running Flux with the install that the fleet file describes.
func adviseOn(running importer.Running, wanted stacks.Flux) cluster.Advice {
	found := fmt.Sprintf("Flux %s already runs in %s, installed by %s", cmp.Or(running.Version, "of an unknown version"), running.Namespace, running.Installer)
	const orLeaveUnmanaged = ", or set flux.install to false"
	namespace := flux.ExistingInstall(&wanted.InstallArgs).Namespace()
	switch {
	case running.Namespace != namespace:
		return cluster.Advice{Message: found + ", but the fleet file has it in " + namespace + "; set flux.namespace to " + running.Namespace, BlocksRollout: true}
	case !wanted.Managed():
		return cluster.Advice{Message: found + ", and is left as it is"}
	case running.Installer == importer.Bootstrap && !wanted.Force:
		return cluster.Advice{Message: found + "; add what `fluxfleet import` prints for its flux-system folder" + orLeaveUnmanaged, BlocksRollout: true}
	case running.Installer == importer.Operator && !wanted.Force:
		return cluster.Advice{Message: found + "; add what `fluxfleet import` prints for its FluxInstance" + orLeaveUnmanaged, BlocksRollout: true}
	case running.Installer == importer.Helm && !wanted.Force:
		return cluster.Advice{Message: found + "; set flux.force and flux.version, with the chart's values as flux.controllers" + orLeaveUnmanaged, BlocksRollout: true}
	}

	message := found + "; the next rollout takes it over"
	version := strings.TrimPrefix(cmp.Or(wanted.Version, flux.DefaultVersion), "v")
	if wanted.Manifests == "" && running.Version != "" && version != running.Version {
		message += fmt.Sprintf(" and moves it to %s, unless flux.version is %s", version, running.Version)
	}
	switch running.Installer {
	case importer.Operator:
		message += "; suspend its FluxInstance first"
	case importer.Pulumi:
		message += "; make that fleet or stack stop managing it first"
	case importer.Bootstrap, importer.Helm, importer.Plain:
	}
	return cluster.Advice{Message: message + "; `fluxfleet plan` shows what changes"}
}
