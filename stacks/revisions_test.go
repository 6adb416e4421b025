package stacks

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

func TestAReusedRenderIsWhatTheProgramRegisters(t *testing.T) {
	const syncs = `
syncs:
  a: {git: {url: "https://git.example.com/a", branch: main, commit: "FIRST", username: {env: USER_NAME}, password: {env: PASSWORD}}, kustomizations: {apps: {}}}
  b: {git: {url: "https://git.example.com/a", branch: main, commit: "SECOND"}, kustomizations: {apps: {}}}
  c: {oci: {url: "oci://registry.example.com/a", digest: "sha256:THIRD"}, kustomizations: {apps: {}}}
values: {version: "VALUE"}
`
	random := rand.New(rand.NewPCG(1, 1))
	hash := func(length int) string { return strings.Repeat(string("abcdef"[random.IntN(4)]), length) }
	for _, kind := range []string{
		"kubernetes: {context: dev}",
		"eks: {cluster: 'arn:aws:eks:eu-west-1:123456789012:cluster/dev'}",
		"aks: {cluster: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/dev}",
	} {
		reused := 0
		for range 25 {
			values := []string{hash(40), "plain", "plain", "plain"}
			value := random.IntN(len(values))
			describe := func() *Resolved {
				if random.IntN(6) == 0 {
					value = random.IntN(len(values))
				}
				return resolve(t, parse(t, kind+strings.NewReplacer("FIRST", hash(40), "SECOND", hash(40), "THIRD", hash(64), "VALUE", values[value]).Replace(syncs)), nil)
			}
			first, second := describe(), describe()
			before, err := first.Reveal(t.Context(), fleetstack.Sync)
			require.NoError(t, err)
			want, err := second.withLiteral(second.literal).Reveal(t.Context(), fleetstack.Sync)
			require.NoError(t, err)

			second.ReuseRenderOf(first)
			if _, isDone := second.syncStack.get(); isDone {
				reused++
			}
			got, err := second.Reveal(t.Context(), fleetstack.Sync)
			require.NoError(t, err)
			require.Equal(t, want, got)
			after, err := first.Reveal(t.Context(), fleetstack.Sync)
			require.NoError(t, err)
			require.Equal(t, before, after)
		}
		assert.Greater(t, reused, 5, kind)
	}
}
