package rollout_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/process"
	"github.com/fluxfleet/fluxfleet/internal/store"
)

var saveRecord = flag.String("save-record", "", "a new folder under testdata for a record in today's format")

// view is what a record shows to people.
type view struct {
	Status  *rollout.Status
	History []rollout.Entry
}

func viewOf(t *testing.T, w *fleettest.World) (v view) {
	var err error
	v.Status, err = w.Open().Progress(t.Context())
	require.NoError(t, err)
	v.History, err = w.Open().History(t.Context(), rollout.Page{})
	require.NoError(t, err)
	return v
}

func recordOf(w *fleettest.World) string {
	return filepath.Join(filepath.Dir(w.File), ".fluxfleet", "fleets", w.Name)
}

// newReleasedWorld has a cluster of each kind.
func newReleasedWorld(t *testing.T) *fleettest.World {
	w := fleettest.New(t, []int{1, 2}, "", "approval: true, concurrency: 1, gates: [{command: ['true']}]")
	w.Options.Env["DB"] = "only-for-the-test"
	w.Edit("a1: {", "a1: {secrets: {db: {env: DB}}, helmValues: {replicas: 2, tag: '1.30'}, ")
	w.Edit("kubernetes: {context: b1}", "eks: {cluster: 'arn:aws:eks:eu-west-1:012345678901:cluster/b1'}")
	w.Edit("kubernetes: {context: b2}", "aks: {cluster: /subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/b2}")
	return w
}

// saveReleasedRecord leaves a run that waits for its approval, after a failure, a skip and a rollback.
func saveReleasedRecord(t *testing.T, dir string) {
	w, unchecked := newReleasedWorld(t), request{SkipChecks: true}
	w.Rollout(unchecked, rollout.ErrWaiting)
	require.NoError(t, w.Open().Approve(t.Context(), "", "b"))
	w.Rollout(unchecked, nil)
	w.PushBad()
	w.Rollout(request{SkipChecks: true, Key: "a key"}, rollout.ErrFailed)
	require.NoError(t, w.Open().Skip(t.Context(), "a1"))
	require.NoError(t, w.Open().Pause(t.Context()))
	_, err := w.Open().Rollback(t.Context())
	require.NoError(t, err)
	w.Push()
	w.Rollout(unchecked, rollout.ErrWaiting)

	require.NoError(t, os.CopyFS(dir, os.DirFS(recordOf(w))))
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.json"))
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(content), `"`+process.Host()+`"`, `"runner"`)), 0o600))
	}
	shown, err := json.MarshalIndent(viewOf(t, w), "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "view.json"), shown, 0o644))
}

func TestReleasedRecordsOpenWholeAndGoOn(t *testing.T) {
	t.Parallel()
	if *saveRecord != "" {
		saveReleasedRecord(t, filepath.Join("testdata", *saveRecord))
	}
	views, err := filepath.Glob("testdata/*/view.json")
	require.NoError(t, err)
	require.NotEmpty(t, views)
	for _, file := range views {
		var want view
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(content, &want))

		// A description that came back otherwise would make every cluster look changed.
		descriptions, err := filepath.Glob(filepath.Join(filepath.Dir(file), "descriptions", "*.json"))
		require.NoError(t, err)
		require.Len(t, descriptions, 3)
		for _, path := range descriptions {
			key := strings.TrimSuffix(filepath.Base(path), ".json")
			description, err := record.New(store.Folder(filepath.Dir(file))).Description(t.Context(), key)
			require.NoError(t, err)
			again, err := record.DescriptionHash(description)
			require.NoError(t, err)
			assert.Equal(t, key, again)
		}

		for _, from := range []string{"snapshots", "events"} {
			w := newReleasedWorld(t)
			require.NoError(t, os.CopyFS(recordOf(w), os.DirFS(filepath.Dir(file))))
			if from == "events" {
				require.NoError(t, os.RemoveAll(filepath.Join(recordOf(w), "snapshots")))
			}
			w.Options.Env["PULUMI_CONFIG_PASSPHRASE"] = "any"
			got := viewOf(t, w)
			assert.Equal(t, []rollout.Run{*got.Status.Run}, got.Status.Runs, from)
			if want.Status.Runs == nil { // the first release showed neither
				got.Status.Runs = nil
				got.Status.Run.Request = ""
			}
			if want.Status.Version == "" { // nor did it show these
				got.Status.Version = ""
				for i := range got.History {
					got.History[i].Commits = nil
				}
			}
			assert.Equal(t, want, got, from)
			require.NoError(t, w.Open().Approve(t.Context(), "4", "b"))
			w.Rollout(request{}, nil)
			assert.Equal(t, []string{"b1", "b2"}, w.Written())
		}
	}
}

func TestARunWithAScopeStartsFromAReleasedRecord(t *testing.T) {
	t.Parallel()
	w := newReleasedWorld(t)
	require.NoError(t, os.CopyFS(recordOf(w), os.DirFS("testdata/first")))
	w.Options.Env["PULUMI_CONFIG_PASSPHRASE"] = "any"
	require.NoError(t, w.Open().Abort(t.Context()))
	w.AddSync("shop")
	before, err := w.Open().Progress(t.Context())
	require.NoError(t, err)

	commit := w.Push()
	w.Ship(only("shop"))
	after, err := w.Open().Progress(t.Context())
	require.NoError(t, err)
	for i, c := range after.Clusters {
		assert.Equal(t, map[string]string{"app": before.Clusters[i].Revisions["app"], "shop": commit}, c.Revisions)
		assert.Equal(t, rollout.Healthy, c.State)
	}

	// The record's repository no longer exists, which is a refusal only for the checks.
	plan, _ := w.Open().PlanRollback(t.Context(), aim{Syncs: []string{"app"}})
	require.NotNil(t, plan)
	assert.Equal(t, before.Clusters[1].Revisions, plan.Waves[0].Clusters[0].Revisions, "a1 returns to what the later wave runs")
}
