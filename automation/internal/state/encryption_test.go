package state

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func TestCheckSecretsProviderRefusesOneThatPulumiWouldIgnore(t *testing.T) {
	const oldKey, newKey = "awskms://old", "awskms://new"
	for name, tc := range map[string]struct {
		previous, wanted string
		// stacks are the existing stacks, each with its cloud key.
		stacks map[string]string
		want   string
	}{
		"no stacks yet":                {wanted: newKey},
		"an unchanged setting":         {previous: newKey, wanted: newKey, stacks: map[string]string{"dev.sync": oldKey}},
		"the default made explicit":    {wanted: "passphrase", stacks: map[string]string{"dev.sync": ""}},
		"every stack has been moved":   {previous: oldKey, wanted: newKey, stacks: map[string]string{"dev.sync": newKey, "dev.flux": newKey}},
		"one stack has not been moved": {previous: oldKey, wanted: newKey, stacks: map[string]string{"dev.sync": newKey, "dev.extra": oldKey}, want: "the stack dev.extra is encrypted by awskms://old"},
		"the fingerprint key's stack":  {wanted: newKey, stacks: map[string]string{"fluxfleet.key": ""}, want: "the stack fluxfleet.key is encrypted by a passphrase"},
		"the setting was removed":      {previous: oldKey, stacks: map[string]string{"dev.flux": oldKey}, want: "the stack dev.flux is encrypted by awskms://old"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFakePulumi(t)
			p.keyURLs = tc.stacks
			b := newBackend(t, p, fleet.Fleet{Backend: bucket, SecretsProvider: tc.wanted}, nil)
			for stack := range tc.stacks {
				b.Engine().PrecreateStack(t.Context(), stack)
			}
			err := b.CheckSecretsProvider(t.Context(), tc.previous, []string{"dev"})
			if tc.want == "" {
				assert.NoError(t, err)
				return
			}
			require.ErrorIs(t, err, problem.ErrInvalid)
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

func TestCheckSecretsProviderFailsIfTheStacksCannotBeRead(t *testing.T) {
	p := newFakePulumi(t)
	p.readErr = errors.New("access denied")
	b := newBackend(t, p, fleet.Fleet{Backend: bucket, SecretsProvider: "awskms://key"}, nil)
	assert.ErrorIs(t, b.CheckSecretsProvider(t.Context(), "", []string{"dev"}), p.readErr)
}
