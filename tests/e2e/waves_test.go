package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

const twoWaves = `name: test
defaults:
  syncs:
    platform:
      git: {url: GIT_URL}
      kustomizations:
        infra: {path: infra, prune: true}
        apps: {path: apps, prune: true, dependsOn: [infra], timeout: 15s}
  values: {colour: red}
clusters:
  dev: {labels: {env: dev}, kubernetes: {kubeconfig: dev.kubeconfig}}
  prod: {labels: {env: prod}, kubernetes: {kubeconfig: prod.kubeconfig}}
waves:
  - {name: first, select: env=dev}
  - {name: second, select: env=prod}
`

func TestAFailedWaveStopsTheRun(t *testing.T) {
	s := newSceneWithFlux(t, "dev", "prod")
	s.writeFleet(twoWaves)
	good := s.push("infra/config.yaml", configMap("infra", "a: b"), "apps/web.yaml", deployment("web", "1"))

	// As in a pipeline, the first run waits for the soak and the approval.
	s.edit("select: env=dev", "select: env=dev, soak: 8s")
	s.edit("select: env=prod", "select: env=prod, approval: true")
	soaking := s.fleet(3, "rollout", "--no-wait")
	assert.Equal(t, rollout.Soaking, soaking.Run.State)
	assert.NotContains(t, soaking.progress, "prod:")
	assert.Contains(t, s.exits(1, fluxfleet, "approve", "second").stderr, "not waiting")
	assert.Equal(t, rollout.AwaitingApproval, s.fleet(3, "rollout").Run.State)
	s.env = []string{"FLUXFLEET_ACTOR=release-manager"}
	s.exits(0, fluxfleet, "approve", "second", "--run", "1")
	assert.Equal(t, rollout.Healthy, s.rollout().of("prod").State)
	assert.Regexp(t, `release-manager +1 +wave-approved +second`, s.exits(0, fluxfleet, "history").stdout)
	s.rollout() // nothing changes, so no approval is needed
	s.writeFleet(twoWaves)
	assert.Equal(t, "*\n", s.read(".fluxfleet/.gitignore"))

	for _, bad := range []struct {
		file, content, cause string
		isApplied            bool
	}{
		{"apps/web.yaml", configMap("script", "run: echo ${TOKEN}"), "$${…}", false},
		{"apps/web.yaml", s.publishCharts() + "---\n" + helmRelease("web", "broken"), "HelmRelease flux-system/web, in Kustomization flux-system/platform-apps, failed", true},
		{"apps/web.yaml", nested("child", "nowhere"), "Kustomization flux-system/child, in Kustomization flux-system/platform-apps, failed", true},
	} {
		commit := s.push(bad.file, bad.content)
		run := s.fleet(1, "rollout", "--skip-checks")
		assert.Equal(t, rollout.Failed, run.Run.State)
		assert.Contains(t, run.of("dev").Message, bad.cause)
		running := good // Flux applies nothing of a commit that it cannot build
		if bad.isApplied {
			running = commit
		}
		assert.Equal(t, running, run.of("dev").Revisions["platform"])
		assert.Equal(t, rollout.Pending, run.of("prod").State)
	}
	now := s.fleet(0, "status")
	assert.Equal(t, rollout.Unhealthy, now.of("dev").State)
	assert.Equal(t, rollout.Healthy, now.of("prod").State)
	assert.Equal(t, good, now.of("prod").Revisions["platform"])

	fixed := s.push("apps/web.yaml", deployment("web", "2"))
	assert.Equal(t, fixed, s.rollout().of("prod").Revisions["platform"])

	// Under a second name, a cluster would have two sets of stacks.
	s.edit("  prod: {labels", "  renamed: {labels")
	assert.Contains(t, s.exits(1, fluxfleet, "rollout").stderr, "was rolled out to as prod")
	s.edit("  renamed: {labels", "  prod: {labels")

	// A cluster that leaves the file is reported, and can still be destroyed.
	s.edit("  prod: {labels", "  # prod: {labels")
	assert.Equal(t, rollout.Unlisted, s.rollout().of("prod").State)
	assert.NotEmpty(t, s.kubectl("prod", "get -n flux-system kustomizations -o name"))
	s.exits(0, fluxfleet, "destroy", "prod", "--yes")
	assert.Empty(t, s.kubectl("prod", "get -n flux-system kustomizations -o name"))

	// A kubeconfig that now points at another cluster is rejected.
	s.edit("dev.kubeconfig", "prod.kubeconfig")
	assert.Contains(t, s.exits(1, fluxfleet, "plan").stderr, "not the cluster that was rolled out to")
	assert.Contains(t, s.fleet(1, "rollout").of("dev").Message, "not the cluster that was rolled out to")
}

func TestAnUnreachableClusterFailsByNameAndHarmsNoState(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	s.env = []string{"PULUMI_K8S_DELETE_UNREACHABLE=true"}
	s.writeFleet(oneCluster(""))
	s.push("apps/config.yaml", configMap("app", "a: b"))
	s.rollout()
	const stateFile = ".fluxfleet/.pulumi/stacks/test/dev.sync.json"
	state := s.read(stateFile)

	silent, err := net.Listen("tcp", "127.0.0.1:0") // it accepts connections, and never answers
	require.NoError(t, err)
	defer silent.Close()
	s.redirect("dev", silent.Addr())
	s.push("apps/config.yaml", configMap("app", "a: c"))

	run := s.fleet(1, "rollout")
	assert.Equal(t, rollout.Unreachable, run.of("dev").State)
	assert.Contains(t, run.progress, "✗ dev: cannot reach the cluster")
	assert.Contains(t, run.progress, "cluster dev of wave all: see ")
	assert.Contains(t, s.exits(0, fluxfleet, "history").stdout, "cluster dev: unchecked: what runs on the cluster: cannot reach")
	assert.Equal(t, state, s.read(stateFile))

	s.disconnect("dev")
	assert.Contains(t, s.exits(1, fluxfleet, "destroy", "dev", "--yes").stderr, "add --gone")
	assert.Equal(t, state, s.read(stateFile))
	s.exits(0, fluxfleet, "destroy", "dev", "--gone", "--yes")
	assert.NoFileExists(t, filepath.Join(s.dir, stateFile))
}

func TestErrorsFoundOverTheNetworkAreListedWithTheRest(t *testing.T) {
	s := newScene(t)
	s.env = []string{"PULUMI_CONFIG_PASSPHRASE=not-that-one"}
	s.deployNetwork("sesame", pulumi.Map{"vpcId": pulumi.String("vpc-1"), "token": pulumi.ToSecret("t")})
	s.push()
	s.write("fleet.yaml", `name: test
backend: file://state
clusters:
  dev:
    kubernetes: {contxt: dev, kubeconfig: {env: NOT_SET}}
    values:
      a: {stack: organization/network/prod, output: vpcId}
      b: {stack: organization/network/dev, output: vpcID}
      c: {stack: organization/network/dev, output: token}
      d: {stack: organization/network/dev, output: vpcId}
  prod:
    kubernetes: {kubeconfig: nowhere}
    syncs:
      platform:
        git: {url: GIT_URL, branch: master}
        kustomizations: {}
`)
	lines := strings.Split(strings.TrimSpace(s.exits(2, fluxfleet, "rollout").stderr), "\n")
	want := []string{
		`^fleet.yaml:5: .*did you mean "context"`,
		`^fleet.yaml:5: .*NOT_SET is not set`,
		`^fleet.yaml:7: .*there is no stack organization/network/prod`,
		`^fleet.yaml:8: .*did you mean "vpcId"`,
		`^fleet.yaml:9: .*cannot be decrypted.*PULUMI_CONFIG_PASSPHRASE`,
		`^fleet.yaml:12: .*there is no file`,
		`^fleet.yaml:15: .*no branch "master"; use one of main`,
	}
	require.Len(t, lines, len(want), lines)
	for i := range want {
		assert.Regexp(t, want[i], lines[i])
	}
	_, err := os.Stat(filepath.Join(s.dir, ".fluxfleet"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
