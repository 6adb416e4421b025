package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

func TestTwoWorkersAndAKill(t *testing.T) {
	s := newSceneWithFlux(t, "dev", "prod")
	address, stop, err := lab.StartTemporal(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	slow := s.behindProxy("prod")
	s.writeFleet(twoWaves)
	s.edit("kubernetes: {kubeconfig: prod.kubeconfig}", "taskQueue: factory, kubernetes: {kubeconfig: {env: FACTORY}}, secrets: {db: {env: DB}}")
	s.push("infra/config.yaml", configMap("infra", "a: b"), "apps/config.yaml", configMap("app", "all: ${colour} ${db:=none}"))

	// Only the factory's worker can reach its cluster, or knows its secret.
	startFactory := func() func() error {
		defer func(env []string) { s.env = env }(s.env)
		s.env = append(slices.Clone(s.env), "FACTORY="+s.read("proxy.kubeconfig"), "DB=marked-in-the-factory")
		cmd, _, _ := s.daemon(fluxfleet, "worker", "--temporal", address, "--task-queue", "factory")
		return cmd.Process.Kill
	}
	kill := startFactory()
	s.daemon(fluxfleet, "worker", "--temporal", address)
	s.exits(0, fluxfleet, "validate")
	assert.Contains(t, s.rollout("--temporal", address).progress, "prod: healthy")

	s.edit("colour: red", "colour: blue")
	assert.Contains(t, s.exits(0, fluxfleet, "plan").stdout, `"red" -> "blue"`)
	slow.delay.Store(int64(2 * time.Second))
	driver, exited := s.start("rollout", "--temporal", address)
	<-slow.held
	require.NoError(t, kill())
	slow.delay.Store(0)
	startFactory()
	<-exited
	assert.Zero(t, driver.ProcessState.ExitCode())
	assert.Equal(t, "blue marked-in-the-factory", s.get("prod", "default/configmap/app", ".data.all"))
	assert.Equal(t, rollout.Healthy, s.fleet(0, "status").of("prod").State)

	history := s.exits(0, "temporal", "workflow", "show", "--address", address, "--workflow-id", "fluxfleet-test", "--detailed").stdout
	assert.Regexp(t, `attempt: 2`, history)
	assert.Contains(t, history, "factory", "the payloads are shown as text")
	s.fleet(0, "rollback", "--temporal", address)
	assert.Equal(t, "red marked-in-the-factory", s.get("prod", "default/configmap/app", ".data.all"))
	assert.NotContains(t, s.transcript.String(), "marked-")
}
