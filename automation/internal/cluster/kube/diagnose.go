package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Diagnose implements cluster.Cluster.
func (k *Cluster) Diagnose(ctx context.Context, rolledOut bool) (cluster.Advice, error) {
	managesFlux, wanted := k.resolved.ManagesFlux(), k.resolved.Frozen.Flux
	if managesFlux && !k.isAdmin(ctx) {
		return cluster.Advice{}, errors.New("this account may not install Flux; use one that is cluster-admin, or set flux.install to false")
	}
	installs, err := importer.FindRunning(ctx, k.Client)
	if err != nil && !managesFlux {
		return cluster.Advice{Message: "which Flux it runs is unchecked: " + err.Error()}, nil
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

// adviseOn compares a running Flux with what the fleet file says of the install.
func adviseOn(running importer.Running, wanted stacks.Flux) cluster.Advice {
	found := fmt.Sprintf("Flux %s already runs in %s, installed by %s", cmp.Or(running.Version, "of an unknown version"), running.Namespace, running.Installer)
	const orLeaveIt = ", or set flux.install to false"
	namespace := flux.ExistingInstall(&wanted.InstallArgs).Namespace()
	switch {
	case running.Namespace != namespace:
		return cluster.Advice{Message: found + ", but the fleet file has it in " + namespace + "; set flux.namespace to " + running.Namespace, BlocksRollout: true}
	case !wanted.Managed():
		return cluster.Advice{Message: found + ", and is left as it is"}
	case running.Installer == importer.Bootstrap && !wanted.Force:
		return cluster.Advice{Message: found + "; add what `fluxfleet import` prints for its flux-system folder" + orLeaveIt, BlocksRollout: true}
	case running.Installer == importer.Operator && !wanted.Force:
		return cluster.Advice{Message: found + "; add what `fluxfleet import` prints for its FluxInstance" + orLeaveIt, BlocksRollout: true}
	case running.Installer == importer.Helm && !wanted.Force:
		return cluster.Advice{Message: found + "; set flux.force and flux.version, with the chart's values as flux.controllers" + orLeaveIt, BlocksRollout: true}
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
		message += "; make that fleet or stack give it up first"
	case importer.Bootstrap, importer.Helm, importer.Plain:
	}
	return cluster.Advice{Message: message + "; `fluxfleet plan` shows what changes"}
}
