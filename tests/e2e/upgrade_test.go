package e2e

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

var releasedCommit = flag.String("released", "", "the released commit, which the upgrade test builds from this repository's history")

// buildReleased builds the command as it was released, from this repository's history.
func (s *scene) buildReleased() string {
	root, err := filepath.Abs("../..")
	require.NoError(s.t, err)
	source, archive := s.t.TempDir(), filepath.Join(s.t.TempDir(), "source.tar")
	s.exits(0, "git", "-C", root, "archive", "--output", archive, *releasedCommit)
	s.exits(0, "tar", "-xf", archive, "-C", source)
	build := s.command("go", "build", "-C", source, "-o", "fluxfleet", "./cmd/fluxfleet")
	build.Env = buildEnv
	output, err := build.CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	return filepath.Join(source, "fluxfleet")
}

func TestAFleetThatTheReleaseLeftWaitingIsFinishedAndRolledBack(t *testing.T) {
	if *releasedCommit == "" {
		t.Skip("it builds a second fluxfleet; run it with `make soak`")
	}
	s := newScene(t, "dev", "prod")
	released := s.buildReleased()
	s.env = []string{"DB=marked-password"}
	s.write("fleet.yaml", twoWaves)
	s.edit("select: env=prod", "select: env=prod, approval: true")
	s.edit("  values:", "  secrets: {db: {env: DB}}\n  values:")
	first := s.push("infra/config.yaml", configMap("infra", "a: b"), "apps/config.yaml", configMap("app", "all: one ${colour}"), "apps/web.yaml", deployment("web", "1"))
	s.exits(3, released, "rollout")
	s.exits(0, released, "approve", "second")
	s.exits(0, released, "rollout")
	const uids = "get -A deployments,gitrepositories,kustomizations,crds,secrets,configmaps,pods -o jsonpath={.items[*].metadata.uid}"
	before := s.kubectl("prod", uids)
	assert.Equal(t, 2, strings.Count(s.exits(0, fluxfleet, "plan").stdout, "no changes"), "the new build sees a change")

	s.push("apps/config.yaml", configMap("app", "all: two ${colour}"))
	s.edit("colour: red", "colour: blue")
	s.exits(3, released, "rollout")
	s.exits(0, released, "suspend", "dev")

	s.exits(0, fluxfleet, "unsuspend", "dev")
	assert.Empty(t, s.get("dev", "flux-system/kustomization/platform-apps", ".spec.suspend"))
	assert.Contains(t, s.exits(0, fluxfleet, "plan").stdout, `"one red" -> "two blue"`)
	s.exits(0, fluxfleet, "approve", "second")
	assert.NotContains(t, s.rollout().progress, "installing Flux")
	assert.Equal(t, "two blue", s.get("prod", "default/configmap/app", ".data.all"))

	back := s.fleet(0, "rollback")
	for _, cluster := range []string{"dev", "prod"} {
		assert.Equal(t, first, back.of(cluster).Revisions["platform"])
		assert.Equal(t, "one red", s.get(cluster, "default/configmap/app", ".data.all"))
	}
	assert.Equal(t, before, s.kubectl("prod", uids))

	s.edit("colour: blue", "colour: red")
	again := s.rollout("--keep-revisions")
	assert.Equal(t, rollout.Succeeded, again.Run.State)
	assert.False(t, again.of("dev").Changed || again.of("prod").Changed)
}
