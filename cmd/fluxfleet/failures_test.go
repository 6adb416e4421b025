package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/change"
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
	assert.Contains(t, stderr, "✗ dev: "+cause+"\n")
	_, duringRun, _ := strings.Cut(stderr, "run 2") // before it, the pre-checks say what they could not check
	assert.Equal(t, 1, strings.Count(duringRun, cause), stderr)
	assert.Regexp(t, `cluster dev of wave \w+: see \d\d:\d\d:\d\d above\n$`, stderr)
}

func failedEvent(cluster, cause string) rollout.Event {
	return rollout.Event{Wave: "a", Cluster: cluster, State: rollout.Unhealthy, Message: cause}
}

func TestFailureLog(t *testing.T) {
	const failed = "error: the run failed\n"
	for name, test := range map[string]struct {
		events []rollout.Event
		// earlier are failures that only the status reports, because an earlier process saw them.
		earlier                []rollout.Event
		final                  string
		wantAtOnce, wantAtExit string
	}{
		"a cause is printed when it happens, and the error refers to it": {
			events:     []rollout.Event{failedEvent("a1", "web (v2) is\nnot ready")},
			final:      failed + "cluster a1 of wave a: web (v2) is\nnot ready",
			wantAtOnce: "00:00:00 ✗ a1: web (v2) is\nnot ready\n",
			wantAtExit: failed + "cluster a1 of wave a: see 00:00:00 above\n",
		},
		"a tolerated failure is printed once": {
			events:     []rollout.Event{failedEvent("a1", "web is \x1b[2Jdown")},
			wantAtOnce: "00:00:00 ✗ a1: web is  [2Jdown\n",
		},
		"an earlier failure that the error omits is printed before it": {
			earlier:    []rollout.Event{failedEvent("a1", "down"), failedEvent("a10", "down")},
			final:      failed + "cluster a10 of wave a: down\nand 1 more",
			wantAtExit: "cluster a1 of wave a: down\n" + failed + "cluster a10 of wave a: down\nand 1 more\n",
		},
		"an error does not repeat a cause": {
			earlier:    []rollout.Event{failedEvent("a1", "down")},
			final:      failed + "cluster a1 of wave a: down\nthe run failed\ncluster a1 of wave a: down",
			wantAtExit: failed + "cluster a1 of wave a: down\nthe run failed\ncluster a1 of wave a: see above\n",
		},
		"a cause that a progress line has given is not repeated": {
			events: []rollout.Event{
				{At: time.Time{}.Add(time.Second), Wave: "a", Cluster: "a1", State: rollout.Updating, Message: "web is not ready"},
				failedEvent("a1", "not healthy after 1m: web is not ready"),
			},
			final:      failed + "cluster a1 of wave a: not healthy after 1m: web is not ready",
			wantAtOnce: "00:00:01 … a1: web is not ready\n00:00:00 ✗ a1: not healthy after 1m: see 00:00:01 above\n",
			wantAtExit: failed + "cluster a1 of wave a: see 00:00:01 above\n",
		},
		"a cause that only ends like a progress line stays whole": {
			events: []rollout.Event{
				{Wave: "a", Cluster: "a1", State: rollout.Updating, Message: "started"},
				failedEvent("a1", "the container has not started"),
			},
			wantAtOnce: "00:00:00 … a1: started\n00:00:00 ✗ a1: the container has not started\n",
		},
		"a gate's failure has been printed as an event": {
			events:     []rollout.Event{{Wave: "a", Message: "wave a: the gate smoke failed"}},
			final:      failed + "wave a: the gate smoke failed",
			wantAtOnce: "00:00:00 · wave a: the gate smoke failed\n",
			wantAtExit: failed + "wave a: see above\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log failureLog
			var atOnce, atExit strings.Builder
			printer := progress.NewPrinter(&atOnce, nil)
			for _, e := range test.events {
				log.showEvent(printer, e)
			}
			status := &rollout.Status{}
			for _, e := range slices.Concat(test.events, test.earlier) {
				status.Clusters = append(status.Clusters, rollout.ClusterStatus{Name: e.Cluster, Wave: e.Wave, State: e.State, Message: e.Message})
			}
			log.holdStatus(status)
			log.print(&atExit, test.final)
			assert.Equal(t, test.wantAtOnce, atOnce.String())
			assert.Equal(t, test.wantAtExit, atExit.String())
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
	plan.Summary = change.Summarize([]change.Cluster{{Name: "a1", Failures: []string{"${x} has no value"}}})
	for format, want := range map[format]string{"text": "! 1 pre-check failed", "markdown": "! ${x} has no value"} {
		var out strings.Builder
		(&app{format: format}).writePlan(&out, plan)
		assert.Contains(t, out.String(), want, format)
	}
}

func TestATextPlansErrorNamesEveryClusterOfAFailure(t *testing.T) {
	var clusters []change.Cluster
	for _, name := range []string{"a1", "a2", "a3", "a4"} {
		clusters = append(clusters, change.Cluster{Name: name, Failures: []string{"${x} has no value"}})
	}
	clusters = append(clusters, change.Cluster{Name: "a5", Failures: []string{"${y} has no value"}})
	err := failedPreChecks(&rollout.Plan{Summary: change.Summarize(clusters)})
	assert.ErrorIs(t, err, rollout.ErrChecks)
	assert.EqualError(t, err, "the pre-checks failed\ncluster a1, a2, a3, a4: ${x} has no value\ncluster a5: ${y} has no value")
}
