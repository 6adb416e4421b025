package portal

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/fake"
	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

func TestAnOpenUnfreezeFormLiftsNoNewerFreeze(t *testing.T) {
	needsChromium(t)
	s := newSite(t, fleettest.New(t, []int{1}), 0)
	s.post(200, "operator", "freeze", `{"reason": "Stocktaking"}`)
	tab := s.open("operator", "")
	tab.Click("[id^=ask-unfreeze]")
	s.post(200, "operator+second", "freeze", `{"reason": "An incident"}`)
	tab.WaitFor("An incident")

	browser.Evaluate[any](tab, "document.querySelector('details[open] [id^=do-unfreeze]')?.click() ?? 0")
	time.Sleep(time.Second) // for the request, if there is one
	assert.Zero(t, s.entriesOf("fleet-unfrozen"))
}

func TestTheMatrixSaysThatASyncIsBeingRemoved(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.AddSync("shop")
	w.Ship(rollout.Request{})
	w.Edit(fmt.Sprintf("shop: {git: {url: %q}, kustomizations: {all: {path: shop}}}, ", w.RepositoryURL()), "")
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	_, row, _ := strings.Cut(newSite(t, w, 0).loaded(""), `<tr id="sync-shop">`)
	row, _, _ = strings.Cut(row, "</tr>")
	require.Contains(t, row, "On its way")
	assert.Contains(t, row, "The sync is removed")
}

func TestTheMatrixShowsAChangeOfValuesOnItsWay(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.Ship(rollout.Request{})
	w.Edit("colour: red", "colour: blue")
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	assert.Contains(t, plainText(newSite(t, w, 0).loaded("")), "On its way in run 2")
}

func TestAnApprovalFollowsTheFreezes(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	s := newSite(t, w, 0)
	s.post(200, "operator", "freeze", `{"reason": "audit"}`)
	require.Contains(t, s.loaded("run?id=1"), "is frozen by")

	s.post(200, "operator", "unfreeze", "")
	assert.NotContains(t, plainText(s.loaded("run?id=1")), "is frozen by", "approving now writes at once")
}

func TestAWaveCannotBeApprovedBeforeItsPlanIsShown(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	defer w.Clusters.Stall("a1")()
	page := newSite(t, w, 0).ask(200, "approver", "GET", pagePath+"run?id=1", "")
	require.Contains(t, page, "Computing the plan")
	assert.False(t, strings.Contains(page, `id="do-approve-1-a"`))
}

func TestAClusterPageClaimsNoCheckThatWasNotMade(t *testing.T) {
	t.Parallel()
	t.Run("after it has left the fleet", func(t *testing.T) {
		t.Parallel()
		w := fleettest.New(t, []int{2})
		w.Ship(rollout.Request{})
		w.Edit("  a2: {labels: {wave: a}, kubernetes: {context: a2}}\n", "")
		assert.NotContains(t, plainText(newSite(t, w, 0).loaded("cluster?name=a2")), "Checking…")
	})
	t.Run("while it is suspended and down", func(t *testing.T) {
		t.Parallel()
		w := fleettest.New(t, []int{1})
		w.Ship(rollout.Request{})
		require.NoError(t, w.Open().Suspend(t.Context(), "a1"))
		w.Clusters.SetFaults("a1", fake.Faults{Down: true})
		assert.NotRegexp(t, `Read \d+ s ago`, plainText(newSite(t, w, 0).loaded("cluster?name=a1")))
	})
}

func TestASuspensionThatDidNotReachItsClusterCanBeRepeated(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Ship(rollout.Request{})
	s := newSite(t, w, 0)
	w.Clusters.SetFaults("a1", fake.Faults{Down: true})
	s.post(500, "operator", "suspend", `{"cluster": "a1"}`)
	w.Clusters.SetFaults("a1", fake.Faults{})

	assert.Contains(t, s.loaded("cluster?name=a1"), `id="do-suspend"`)
	s.post(200, "operator", "suspend", `{"cluster": "a1"}`)
	assert.True(t, w.Clusters.State("a1").Suspended)
}

func TestAGateThatJudgedNoClusterIsNotShownAsPassed(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1, 1}, "", "approval: true")
	w.Ship(rollout.Request{})
	w.Edit("wave=a, ", `wave=a, approval: true, gates: [{name: ticket, before: true, command: ['false']}]`)
	w.Push()
	w.Rollout(rollout.Request{}, rollout.ErrWaiting)
	require.NoError(t, w.Open().Skip(t.Context(), "a1"))
	require.NoError(t, w.Open().Approve(t.Context(), "2", "a"))
	require.Equal(t, "b", w.Rollout(rollout.Request{}, rollout.ErrWaiting).Run.Wave)
	assert.Regexp(t, `Gate ticket \S* not run`, plainText(newSite(t, w, 0).loaded("run?id=2")))
}

func TestACommitLinksToItsHostUnlessTheURLIsSecret(t *testing.T) {
	t.Parallel()
	for _, isSecret := range []bool{false, true} {
		w := fleettest.New(t, []int{1, 1}, "", "approval: true")
		outputs := fmt.Appendf(nil, `{"url": {"type": "string", "value": %q, "sensitive": %t}}`, w.RepositoryURL(), isSecret)
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(w.File), "outputs.json"), outputs, 0o600))
		w.Edit(strconv.Quote(w.RepositoryURL()), "{file: outputs.json, key: url}")
		w.Ship(rollout.Request{})
		w.Push()
		w.Rollout(rollout.Request{}, rollout.ErrWaiting)
		s := newSite(t, w, 0)
		require.Eventually(t, func() bool { return strings.Contains(s.loaded(""), "1 behind main") }, time.Minute, 20*time.Millisecond)
		for _, page := range []string{"", "run?id=2", "cluster?name=a1", "history", "rollback"} {
			assert.Equal(t, !isSecret, strings.Contains(s.loaded(page), strings.TrimSuffix(w.RepositoryURL(), ".git")), "secret %t on %q", isSecret, page)
		}
	}
}

func TestTheTreeShowsNoSecret(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Options.Env["TENANT"] = "default" // the namespace of the stand-in's workload
	w.Edit("a1: {", "a1: {secrets: {tenant: {env: TENANT}}, ")
	w.Ship(rollout.Request{})
	w.Break("a1", true)
	detail := newSite(t, w, 0).ask(200, "viewer", "GET", apiPath+"cluster?name=a1", "")
	assert.Contains(t, detail, `"kind":"Deployment","namespace":"[secret]","name":"web"`)
	assert.NotContains(t, detail, "default")
}
