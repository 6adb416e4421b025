package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// advice is what Doctor says of a Flux that the fleet did not install. The zero value says nothing.
type advice struct {
	message string
	// stops says that a rollout would fail, or would harm that Flux.
	stops bool
}

// adviseOnRunningFlux looks for a Flux that the fleet did not install.
func (d *Driver) adviseOnRunningFlux(ctx context.Context, c *contact, rolledOut bool) (advice, error) {
	api, hasAPI := c.cluster.(interface{ Config() *rest.Config })
	if !hasAPI {
		if rolledOut {
			return advice{}, nil
		}
		return d.adviseOnExtension(ctx, c.resolved)
	}
	client, err := dynamic.NewForConfig(api.Config())
	if err != nil {
		return advice{}, err
	}
	all, err := importer.FindRunning(ctx, client)
	if err != nil && !c.resolved.ManagesFlux() {
		return advice{message: "which Flux it runs is unchecked: " + err.Error()}, nil
	}
	if err != nil {
		return advice{}, fmt.Errorf("cannot list its Deployments to look for a running Flux: %w", err)
	}
	for _, running := range all {
		if running.Namespace != c.resolved.Namespace() {
			continue
		}
		if running.Installer == importer.Pulumi && rolledOut {
			return advice{}, nil
		}
		return adviseOn(running, c.resolved.Frozen.Flux), nil
	}
	if len(all) > 0 {
		return adviseOn(all[0], c.resolved.Frozen.Flux), nil
	}
	return advice{}, nil
}

// adviseOn compares a running Flux with what the fleet file says of the install.
func adviseOn(running importer.Running, wanted stacks.Flux) advice {
	found := fmt.Sprintf("Flux %s already runs in %s, installed by %s", cmp.Or(running.Version, "of an unknown version"), running.Namespace, running.Installer)
	const orLeaveIt = ", or set flux.install to false"
	namespace := flux.ExistingInstall(&wanted.InstallArgs).Namespace()
	switch {
	case running.Namespace != namespace:
		return advice{found + ", but the fleet file has it in " + namespace + "; set flux.namespace to " + running.Namespace, true}
	case !wanted.Managed():
		return advice{message: found + ", and is left as it is"}
	case running.Installer == importer.Bootstrap && !wanted.Force:
		return advice{found + "; add what `fluxfleet import` prints for its flux-system folder" + orLeaveIt, true}
	case running.Installer == importer.Operator && !wanted.Force:
		return advice{found + "; add what `fluxfleet import` prints for its FluxInstance" + orLeaveIt, true}
	case running.Installer == importer.Helm && !wanted.Force:
		return advice{found + "; set flux.force and flux.version, with the chart's values as flux.controllers" + orLeaveIt, true}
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
	return advice{message: message + "; `fluxfleet plan` shows what changes"}
}

func (d *Driver) adviseOnExtension(ctx context.Context, r *stacks.Resolved) (advice, error) {
	id, err := azure.ParseCluster(r.CloudID())
	if err != nil {
		return advice{}, err
	}
	client, err := d.arm()
	if err != nil {
		return advice{}, err
	}
	extension, err := client.FluxExtension(ctx, id)
	if err != nil {
		return advice{}, fmt.Errorf("cannot list its extensions to look for a running Flux: %w", err)
	}
	if extension == nil {
		return advice{}, nil
	}
	found := fmt.Sprintf("Flux already runs as the extension %s, version %s", extension.Name, cmp.Or(extension.Properties.CurrentVersion, "unknown"))
	switch {
	case !r.ManagesFlux():
		return advice{message: found + ", and is left as it is"}, nil
	case r.Frozen.AKS.Extension.Adopt:
		return advice{message: found + "; the next rollout adopts it"}, nil
	default:
		return advice{fmt.Sprintf("%s; use what `fluxfleet import %s` prints, or set aks.extension.existing", found, id), true}, nil
	}
}
