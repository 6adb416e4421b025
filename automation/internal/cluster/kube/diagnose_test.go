package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/stacks"
)

func TestDoctorSaysWhatToDoWithARunningFlux(t *testing.T) {
	forced := stacks.Flux{InstallArgs: flux.InstallArgs{Version: "2.8.8", Force: true}}
	for _, c := range []struct {
		installer importer.Installer
		wanted    stacks.Flux
		blocks    bool
		want      string
	}{
		{importer.Bootstrap, stacks.Flux{}, true, "for its flux-system folder"},
		{importer.Operator, stacks.Flux{}, true, "for its FluxInstance"},
		{importer.Helm, stacks.Flux{}, true, "set flux.force"},
		{importer.Plain, stacks.Flux{}, false, "moves it to " + flux.DefaultVersion + ", unless flux.version is 2.8.8"},
		{importer.Bootstrap, forced, false, "takes it over; `fluxfleet plan`"},
		{importer.Operator, forced, false, "suspend its FluxInstance first"},
		{importer.Pulumi, forced, false, "stop managing it first"},
		{importer.Helm, stacks.Flux{Install: new(false)}, false, "is left as it is"},
		{importer.Plain, stacks.Flux{InstallArgs: flux.InstallArgs{Namespace: "gitops"}}, true, "set flux.namespace to flux-system"},
	} {
		got := adviseOn(importer.Running{Namespace: "flux-system", Version: "2.8.8", Installer: c.installer}, c.wanted)
		assert.Contains(t, got.Message, "Flux 2.8.8 already runs in flux-system")
		assert.Contains(t, got.Message, c.want)
		assert.Equal(t, c.blocks, got.BlocksRollout, got.Message)
	}
}
