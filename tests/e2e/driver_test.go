package e2e

import (
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (s *scene) open(options rollout.Options) *rollout.Driver {
	f, err := fleet.Load(filepath.Join(s.dir, "fleet.yaml"))
	require.NoError(s.t, err)
	driver, err := rollout.Open(s.t.Context(), f, options)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, driver.Close()) })
	return driver
}

func TestACallersOwnResourcesFeedTheValues(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	s.writeFleet("waves: [{name: all, approval: true}]\n" + oneCluster("    values: {own: {env: ONLY_FOR_THIS_FLEET}}\n"))
	s.push("apps/config.yaml", configMap("app", "all: ${queue} ${password} ${own}"))
	var panics, hasResource atomic.Bool
	driver := s.open(rollout.Options{Env: map[string]string{"ONLY_FOR_THIS_FLEET": "ours"}, Extra: &rollout.Extra{
		Outputs: []string{"queue", "password"},
		Program: func(ctx *pulumi.Context, cluster string) error {
			if panics.Load() {
				panic(errors.New("oops"))
			}
			queue := cluster + "-orders"
			if hasResource.Load() {
				queue += "-v2"
				if err := ctx.RegisterComponentResource("test:index:Queue", "orders", new(pulumi.ResourceState)); err != nil {
					return err
				}
			}
			ctx.Export("queue", pulumi.String(queue))
			ctx.Export("password", pulumi.ToSecret("marked-secret"))
			return nil
		},
	}})
	approveAndFinish := func() {
		require.NoError(t, driver.Approve(t.Context(), "", "all"))
		_, err := driver.Rollout(t.Context(), rollout.Request{})
		require.NoError(t, err)
	}
	_, err := driver.Rollout(t.Context(), rollout.Request{})
	require.ErrorIs(t, err, rollout.ErrWaiting)
	approveAndFinish()
	assert.Equal(t, "dev-orders marked-secret ours", s.get("dev", "default/configmap/app", ".data.all"))
	assert.Empty(t, s.get("dev", "flux-system/configmap/platform-values", ".data.password"))

	// What the plan cannot see needs approval only if it has changed.
	unchanged, err := driver.Rollout(t.Context(), rollout.Request{})
	require.NoError(t, err)
	assert.False(t, unchanged.Clusters[0].Changed)
	hasResource.Store(true)
	_, err = driver.Rollout(t.Context(), rollout.Request{})
	require.ErrorIs(t, err, rollout.ErrWaiting)
	assert.NotContains(t, s.read(".fluxfleet/.pulumi/stacks/test/dev.extra.json"), "test:index:Queue")
	approveAndFinish()
	assert.Equal(t, "dev-orders-v2 marked-secret ours", s.get("dev", "default/configmap/app", ".data.all"))

	panics.Store(true)
	status, err := driver.Rollout(t.Context(), rollout.Request{})
	require.ErrorIs(t, err, rollout.ErrFailed)
	assert.Contains(t, status.Clusters[0].Message, "it panicked: oops")

	_, err = driver.Destroy(t.Context(), rollout.Removal{All: true})
	require.NoError(t, err)
	assert.NoFileExists(t, filepath.Join(s.dir, ".fluxfleet/.pulumi/stacks/test/dev.extra.json"))
}
