package rollout_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// watchOnce is one round of serve --watch. It returns the open runs.
func watchOnce(t *testing.T, w *fleettest.World, wantErr error) []string {
	t.Helper()
	started, err := w.Open().StartChanged(t.Context())
	require.ErrorIs(t, err, wantErr)
	for _, id := range started {
		_, _ = w.Open().ContinueRun(t.Context(), id, false) // openRuns shows how far it came
	}
	return openRuns(t, w)
}

// approveAndFinish takes a run through its last wave.
func approveAndFinish(t *testing.T, w *fleettest.World, run, wave string) {
	t.Helper()
	require.NoError(t, w.Open().Approve(t.Context(), run, wave))
	_, err := w.Open().ContinueRun(t.Context(), run, false)
	require.NoError(t, err)
}

// syncEntry returns a sync as an entry of a fleet file's map. It applies the folder of its own name.
func syncEntry(w *fleettest.World, name string) string {
	return fmt.Sprintf("%s: {git: {url: %q}, kustomizations: {all: {path: %[1]s}}}, ", name, w.RepositoryURL())
}

func TestASyncThatFailsItsChecksDoesNotBlockAFirstInstall(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.Edit("syncs: {", "syncs: {"+syncEntry(w, "missing"))
	for range 2 {
		assert.Equal(t, []string{"1[]awaiting-approval"}, watchOnce(t, w, rollout.ErrChecks))
	}
	w.AddSync("shop")
	require.Equal(t, []string{"2[]awaiting-approval"}, watchOnce(t, w, rollout.ErrChecks))
	status, err := w.Open().Progress(t.Context())
	require.NoError(t, err)
	assert.Contains(t, status.Run.Notes, "leaves out the changes to sync missing, since they fail the pre-checks")
	approveAndFinish(t, w, "2", "a")
	assert.Equal(t, []string{"app", "shop"}, slices.Sorted(maps.Keys(sources(w, "a1"))))
	assert.Empty(t, watchOnce(t, w, rollout.ErrChecks))

	w.Commit("missing/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: found, namespace: default}\n")
	assert.Contains(t, watchOnce(t, w, nil), "4[missing]awaiting-approval")
}

func TestASyncThatFailsItsChecksKeepsItsRevisionWhileAnotherIsRemoved(t *testing.T) {
	w, first := twoTeams(t)
	w.Commit("shop/config.yaml", "")
	w.Edit("path: shop", "path: elsewhere")
	w.Edit(fmt.Sprintf("app: {git: {url: %q}, kustomizations: {all: {path: app, prune: true}}}", w.RepositoryURL()), "")
	for range 2 {
		assert.Equal(t, []string{"2[]awaiting-approval"}, watchOnce(t, w, rollout.ErrChecks))
	}
	changes := planned(t, w, request{Run: "2"}).Waves[1].Clusters[0].Changes
	assert.NotEmpty(t, changes)
	assert.NotContains(t, fmt.Sprint(changes), "shop")
	approveAndFinish(t, w, "2", "b")
	assert.Equal(t, map[string]string{"shop": first}, sources(w, "b1"))
	assert.Empty(t, watchOnce(t, w, rollout.ErrChecks))
}

func TestWatchingStartsNoPartOfAChange(t *testing.T) {
	t.Run("if every sync fails its checks", func(t *testing.T) {
		t.Parallel()
		w := fleettest.New(t, []int{1})
		w.Edit("path: app", "path: missing")
		watchOnce(t, w, rollout.ErrChecks)
		assert.Empty(t, w.Written())
	})
	t.Run("that deletes workloads which the failing sync may be meant to replace", func(t *testing.T) {
		t.Parallel()
		w := fleettest.New(t, []int{1})
		w.AddSync("shop")
		w.Edit("shop: {", "shop: {deleteWorkloads: true, ")
		w.Ship(request{})
		w.Written()
		w.Edit("shop: {", "store: {")
		w.Edit("path: shop", "path: store")
		watchOnce(t, w, rollout.ErrChecks)
		assert.Empty(t, w.Written())
	})
}

func TestWatchingDropsASyncThatWasTakenBackBeforeItsFirstInstall(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1}, "approval: true")
	w.AddSync("shop")
	assert.Equal(t, []string{"1[]awaiting-approval"}, watchOnce(t, w, nil))
	w.Edit(syncEntry(w, "shop"), "")
	require.Equal(t, []string{"2[]awaiting-approval"}, watchOnce(t, w, nil))
	approveAndFinish(t, w, "2", "a")
	assert.NotContains(t, sources(w, "a1"), "shop")
}

func TestWatchingDropsASyncThatWasTakenBackFromOneCluster(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{2}, "approval: true")
	w.Commit("shop/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop, namespace: default}\n")
	shop := "syncs: {" + syncEntry(w, "shop") + "}, "
	w.Edit("a1: {", "a1: {"+shop)
	w.Ship(request{})
	w.Edit("a2: {", "a2: {"+shop)
	assert.Equal(t, []string{"2[shop]awaiting-approval"}, watchOnce(t, w, nil))
	w.Edit("a2: {"+shop, "a2: {")
	assert.Empty(t, watchOnce(t, w, nil))
}
