package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func TestTheEndOfAFreezeAsPeopleTypeIt(t *testing.T) {
	zone := time.FixedZone("CET", 3600)
	now, want := time.Date(2027, 1, 1, 9, 0, 0, 0, zone), time.Date(2027, 1, 4, 9, 0, 0, 0, zone)
	for _, text := range []string{"72h", "2027-01-04 09:00", " 2027-01-04T09:00:00 ", "2027-01-04T08:00:00Z", "2027-01-04 10:00+02:00"} {
		until, err := rollout.ParseUntil(text, now)
		require.NoError(t, err, text)
		assert.WithinDuration(t, want, until, 0, text)
	}
	for _, text := range []string{"2027-01-04", "3d", "Monday", "04/01/2027 09:00"} {
		_, err := rollout.ParseUntil(text, now)
		assert.ErrorContains(t, err, "give a duration such as 72h", text)
	}
}

func TestAFreezeShowsInStatusAndHistory(t *testing.T) {
	inFleet(t, map[string]string{"fleet.yaml": fleetFile})
	t.Setenv("FLUXFLEET_ACTOR", "on-call")
	code, _, stderr := command(t, "freeze")
	assert.Equal(t, exitBadInput, code, stderr)
	code, _, stderr = command(t, "freeze --reason stocktaking\x1b[2J")
	require.Zero(t, code, stderr)
	_, stdout, _ := command(t, "status")
	assert.Contains(t, stdout, "All clusters are frozen by on-call: stocktaking")
	assert.NotContains(t, stdout, "\x1b")

	code, _, stderr = command(t, "unfreeze --reason done")
	require.Zero(t, code, stderr)
	_, stdout, _ = command(t, "history")
	assert.Regexp(t, `on-call +fleet-unfrozen +done`, stdout)
	_, stdout, _ = command(t, "status")
	assert.NotContains(t, stdout, "frozen")
}
