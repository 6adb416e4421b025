package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/progress"
)

// Nothing listens on the port in this fleet's kubeconfig.
const unreachableFleet = `name: acme
clusters:
  dev: {flux: {install: false}, kubernetes: {kubeconfig: config}}
`

func TestAFailedClusterPrintsItsCauseOnce(t *testing.T) {
	inFleet(t, map[string]string{"config": kubeconfig, "fleet.yaml": unreachableFleet})
	code, stdout, stderr := command(t, "rollout -o json")
	require.Equal(t, 1, code, stderr)
	var status rollout.Status
	require.NoError(t, json.Unmarshal([]byte(stdout), &status))
	cause := status.Clusters[0].Message
	require.Contains(t, cause, "127.0.0.1:1", "JSON keeps the cause")

	code, stdout, stderr = command(t, "rollout")
	assert.Equal(t, 1, code)
	assert.Contains(t, stdout, "✗ unreachable")
	assert.NotContains(t, stdout, cause)
	assert.Contains(t, stderr, "✗ dev: unreachable\n")
	_, duringRun, _ := strings.Cut(stderr, "run 2") // before it, the pre-checks say what they could not check
	assert.Equal(t, 1, strings.Count(duringRun, cause), stderr)
	assert.True(t, strings.HasSuffix(stderr, cause+"\n"), stderr)
}

func failedEvent(cluster, cause string) rollout.Event {
	return rollout.Event{Wave: "a", Cluster: cluster, State: rollout.Unhealthy, Message: cause}
}

func TestFailureLog(t *testing.T) {
	const failed = "error: the run failed\n"
	for name, test := range map[string]struct {
		events      []rollout.Event
		final, want string
	}{
		"a cause that the error has is left to it": {
			events: []rollout.Event{failedEvent("a1", "web (v2) is\nnot ready")},
			final:  failed + "cluster a1 of wave a: web (v2) is\nnot ready",
			want:   failed + "cluster a1 of wave a: web (v2) is\nnot ready\n",
		},
		"a tolerated failure is printed without an error": {
			events: []rollout.Event{failedEvent("a1", "web is \x1b[2Jdown")},
			want:   "cluster a1 of wave a: web is  [2Jdown\n",
		},
		"a cluster that the error leaves out is printed before it": {
			events: []rollout.Event{failedEvent("a1", "down"), failedEvent("a10", "down")},
			final:  failed + "cluster a10 of wave a: down\nand 1 more",
			want:   "cluster a1 of wave a: down\n" + failed + "cluster a10 of wave a: down\nand 1 more\n",
		},
		"a rollback that fails like its run does not repeat the cause": {
			events: []rollout.Event{failedEvent("a1", "down"), failedEvent("a1", "down")},
			final:  failed + "cluster a1 of wave a: down\nthe run failed\ncluster a1 of wave a: down",
			want:   failed + "cluster a1 of wave a: down\nthe run failed\ncluster a1 of wave a: see above\n",
		},
		"a cause that a progress line has given is not repeated": {
			events: []rollout.Event{
				{Wave: "a", Cluster: "a1", State: rollout.Updating, Message: "web is not ready"},
				failedEvent("a1", "not healthy after 1m: web is not ready"),
			},
			final: failed + "cluster a1 of wave a: not healthy after 1m: web is not ready",
			want:  failed + "cluster a1 of wave a: not healthy after 1m: see 00:00:00 above\n",
		},
		"a gate's failure has been printed as an event": {
			events: []rollout.Event{{Wave: "a", Message: "wave a: the gate smoke failed"}},
			final:  failed + "wave a: the gate smoke failed",
			want:   failed + "wave a: see above\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log failureLog
			printer := progress.NewPrinter(io.Discard, nil)
			for _, e := range test.events {
				log.showEvent(printer, e)
			}
			var out strings.Builder
			log.print(&out, test.final)
			assert.Equal(t, test.want, out.String())
		})
	}
}

func TestACauseShownBeforeAnApprovalIsNotRepeated(t *testing.T) {
	var log failureLog
	var out strings.Builder
	status := &rollout.Status{Clusters: []rollout.ClusterStatus{{Name: "a1", Wave: "a", State: rollout.Unhealthy, Message: "web is down"}}}
	assert.Empty(t, log.holdStatus(status).Clusters[0].Message)
	log.print(&out, "")
	log.holdStatus(status)
	log.print(&out, "error: the run failed\ncluster a1 of wave a: web is down")
	assert.Equal(t, "cluster a1 of wave a: web is down\nerror: the run failed\ncluster a1 of wave a: see above\n", out.String())
}

func TestOnlyAMarkdownPlanRepeatsTheFailedPreChecks(t *testing.T) {
	plan := &rollout.Plan{Waves: []rollout.PlannedWave{{Name: "a", Clusters: []rollout.PlannedCluster{{Name: "a1", Failures: []string{"${x} has no value"}}}}}}
	for format, want := range map[format]string{"text": "! 1 pre-check failed", "markdown": "! ${x} has no value"} {
		var out strings.Builder
		(&app{format: format}).writePlan(&out, plan)
		assert.Contains(t, out.String(), want, format)
	}
}
