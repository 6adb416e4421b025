package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

var saveStates = flag.String("save-states", "", "a new folder under testdata/released for today's Pulumi states")

func TestReleasedStatesPreviewWithNoChange(t *testing.T) {
	schedule.await(t, nil, 0)
	f, err := fleet.Load("testdata/released/fleet.yaml")
	require.NoError(t, err)
	start := func(kind string) *lab.Cluster {
		cluster, err := theLab.NewCluster(t.Context(), "released-"+kind)
		require.NoError(t, err)
		t.Cleanup(cluster.Stop)
		if kind != "aks" {
			_, err = cluster.AsEKS()
			require.NoError(t, err)
			installed, err := exec.Command("flux", "install", "--kubeconfig", cluster.Kubeconfig, "--namespace", "for-the-crds", "--components", "source-controller,kustomize-controller").CombinedOutput()
			require.NoError(t, err, "%s", installed)
		}
		return cluster
	}
	// A preview writes nothing, so one cluster serves every kind unless new states are being saved.
	// It is named for EKS because the fleet file holds its ARN.
	shared := start("eks")
	for _, kind := range f.Names() {
		cluster := shared
		if *saveStates != "" && kind != "eks" {
			cluster = start(kind)
		}
		t.Run(kind, func(t *testing.T) {
			kubeconfig, err := os.ReadFile(cluster.Kubeconfig)
			require.NoError(t, err)
			r, err := f.Clusters[kind].Resolve(t.Context(), kind, stacks.Sources{
				Dir: f.Dir, Env: map[string]string{"DB": "only-for-the-test", "KUBECONFIG_TEXT": string(kubeconfig)},
				Output: func(context.Context, stacks.Reference) ([]byte, bool, error) { return nil, false, nil },
			})
			require.NoError(t, err)
			if kind == "aks" {
				cluster.AsAzure(r.CloudID())
			}
			for _, part := range r.Parts() {
				checkReleasedStates(t, kind+"."+string(part), r.Program(fleetstack.Fleet{Part: part, StateID: "state", ValuesToken: "token"}))
			}
		})
	}

	cluster := shared
	if *saveStates != "" {
		cluster = start("program")
	}
	t.Run("program", func(t *testing.T) {
		kubeconfig, err := os.ReadFile(cluster.Kubeconfig)
		require.NoError(t, err)
		checkReleasedStates(t, "program", releasedProgram(string(kubeconfig)))
	})
}

// releasedProgram has the component that no fleet uses. Saved states were made from it, so leave it as it is.
func releasedProgram(kubeconfig string) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		_, err := flux.New(ctx, "prod", &flux.Args{
			Kubeconfig: pulumi.String(kubeconfig),
			Install:    flux.InstallArgs{Manifests: "testdata/released/controllers.yaml"},
			Syncs: gitops.Syncs{"platform": {
				Suspend:        true, // so that nothing is fetched
				Git:            &gitops.Git{URL: pulumi.String("https://git.invalid/acme/platform")},
				Kustomizations: map[string]gitops.Kustomization{"apps": {Path: "apps", Prune: true}},
				Values:         pulumi.Map{"colour": pulumi.String("red")},
			}},
		})
		return err
	}
}

func checkReleasedStates(t *testing.T, name string, program pulumi.RunFunc) {
	open := func() (stack auto.Stack, file string) {
		backend := t.TempDir()
		stack, err := auto.NewStackInlineSource(t.Context(), name, "released", program,
			auto.WorkDir(t.TempDir()), auto.EnvVars(map[string]string{"PULUMI_BACKEND_URL": "file://" + backend + "?metadata=skip", "PULUMI_CONFIG_PASSPHRASE": "released"}))
		require.NoError(t, err)
		return stack, filepath.Join(backend, ".pulumi/stacks/released", name+".json")
	}
	if *saveStates != "" {
		stack, file := open()
		_, err := stack.Up(t.Context())
		require.NoError(t, err)
		saveState(t, file, filepath.Join("testdata/released", *saveStates, name+".json"))
	}

	saved, err := filepath.Glob("testdata/released/*/" + name + ".json")
	require.NoError(t, err)
	require.NotEmpty(t, saved)
	for _, path := range saved {
		stack, file := open()
		state, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, state, 0o600))
		stream, same, listened := make(chan events.EngineEvent), 0, make(chan struct{})
		go func() {
			defer close(listened)
			for e := range stream {
				switch step := e.ResourcePreEvent; {
				case step == nil:
				case step.Metadata.Op == apitype.OpSame:
					same++
				// This is another cluster, with another address and key.
				case step.Metadata.Op != apitype.OpUpdate || step.Metadata.Type != "pulumi:providers:kubernetes":
					t.Errorf("%s: %s %s %v", path, step.Metadata.Op, step.Metadata.URN, step.Metadata.Diffs)
				}
			}
		}()
		_, err = stack.Preview(t.Context(), optpreview.EventStreams(stream))
		require.NoError(t, err)
		<-listened
		assert.InDelta(t, strings.Count(string(state), `"urn":`), same, 1, path)
	}
}

// saveState copies a state without its source positions, which contain local paths.
func saveState(t *testing.T, from, to string) {
	content, err := os.ReadFile(from)
	require.NoError(t, err)
	var versioned apitype.VersionedCheckpoint
	var checkpoint apitype.CheckpointV3
	require.NoError(t, json.Unmarshal(content, &versioned))
	require.NoError(t, json.Unmarshal(versioned.Checkpoint, &checkpoint))
	for i := range checkpoint.Latest.Resources {
		checkpoint.Latest.Resources[i].SourcePosition, checkpoint.Latest.Resources[i].StackTrace = "", nil
	}
	versioned.Checkpoint, err = json.Marshal(checkpoint)
	require.NoError(t, err)
	content, err = json.Marshal(versioned)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o755))
	require.NoError(t, os.WriteFile(to, append(content, '\n'), 0o644))
}
