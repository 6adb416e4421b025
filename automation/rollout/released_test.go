package rollout_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/store"
)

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

// recordOf returns the default location of a world's record.
func recordOf(w *fleettest.World) string { return filepath.Join(localFolder(w), "fleets", w.Name) }

// formerLocation is the folder of a saved record that holds what a move left at the default location.
const formerLocation = "former"

// nameRecordLocation gives the record a location in the fleet file, and returns its folder. The URL is relative,
// because the record stores it.
func nameRecordLocation(w *fleettest.World) string {
	addKeys(w, "backend: file://.fluxfleet\nrecord: file://moved\n")
	return filepath.Join(filepath.Dir(w.File), "moved", "fleets", w.Name)
}

// restoreRecord returns a world with a saved record, and that record's folder.
func restoreRecord(t *testing.T, saved string) (w *fleettest.World, dir string) {
	w = newReleasedWorld(t)
	w.Options.Env["PULUMI_CONFIG_PASSPHRASE"] = "any"
	dir = recordOf(w)
	if former := filepath.Join(saved, formerLocation); exists(former) {
		// A record that is not beside the stacks is refused unless they exist.
		w.Rollout(request{SkipChecks: true}, rollout.ErrWaiting)
		w.Written()
		require.NoError(t, os.RemoveAll(dir))
		require.NoError(t, os.CopyFS(dir, os.DirFS(former)))
		dir = nameRecordLocation(w)
	}
	if exists(filepath.Join(saved, "lists")) {
		useReleasedList(w)
		require.NoError(t, os.Remove(w.ListFile())) // so that the clusters can only come from the record
	}
	require.NoError(t, os.CopyFS(dir, os.DirFS(saved)))
	return w, dir
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// savedKeys returns the names of the objects in one folder of a saved record.
func savedKeys(t *testing.T, saved, folder string) []string {
	files, err := filepath.Glob(filepath.Join(saved, folder, "*.json"))
	require.NoError(t, err)
	var keys []string
	for _, file := range files {
		keys = append(keys, strings.TrimSuffix(filepath.Base(file), ".json"))
	}
	return keys
}

// checkHashes reads each object that is stored under its hash. One that hashed differently now would make every
// cluster look changed.
func checkHashes(t *testing.T, saved string) {
	r := record.New(store.Folder(saved))
	require.NotEmpty(t, savedKeys(t, saved, "descriptions"))
	for _, key := range savedKeys(t, saved, "descriptions") {
		description, err := r.Description(t.Context(), key)
		require.NoError(t, err)
		again, err := record.DescriptionHash(description)
		require.NoError(t, err)
		assert.Equal(t, key, again)
	}
	for _, key := range savedKeys(t, saved, "lists") {
		lists, err := r.Lists(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, key, record.ListsHash(lists))
	}
	for _, key := range savedKeys(t, saved, "nested") {
		tree, err := r.Tree(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, key, tree.Key())
	}
}

// checkNoFieldIsLost fails if an event has a field that today's types would drop, as after a JSON name has changed.
func checkNoFieldIsLost(t *testing.T, saved string) {
	for _, key := range savedKeys(t, saved, "events") {
		content, err := os.ReadFile(filepath.Join(saved, "events", key+".json"))
		require.NoError(t, err)
		var event struct {
			Format  int
			WriteID string
			rulebook.Event
		}
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.DisallowUnknownFields()
		assert.NoError(t, decoder.Decode(&event), "event %s of %s", key, saved)
	}
}

// ownKeysOfA1 are keys that a list of clusters may not give.
const ownKeysOfA1 = "secrets: {db: {env: DB}}, helmValues: {replicas: 2, tag: '1.30'}, "

// useReleasedList moves the clusters of newReleasedWorld to a list.
func useReleasedList(w *fleettest.World) {
	w.Edit(ownKeysOfA1, "")
	w.UseList()
	w.Edit("clustersFrom:", "clusters: {a1: {"+ownKeysOfA1+"}}\nclustersFrom:")
}

// newReleasedWorld has a cluster of each kind.
func newReleasedWorld(t *testing.T) *fleettest.World {
	w := fleettest.New(t, []int{1, 2}, "", "approval: true, concurrency: 1, gates: [{command: ['true']}]")
	w.Options.Env["DB"] = "only-for-the-test"
	w.Edit("a1: {", "a1: {"+ownKeysOfA1)
	w.Edit("kubernetes: {context: b1}", "eks: {cluster: 'arn:aws:eks:eu-west-1:012345678901:cluster/b1'}")
	w.Edit("kubernetes: {context: b2}", "aks: {cluster: /subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/b2}")
	return w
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

		checkHashes(t, filepath.Dir(file))
		if name := filepath.Base(filepath.Dir(file)); name != "first" && name != "second" { // their plans have fields that are no longer read
			checkNoFieldIsLost(t, filepath.Dir(file))
		}

		for _, from := range []string{"snapshots", "events"} {
			w, dir := restoreRecord(t, filepath.Dir(file))
			if from == "events" {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, "snapshots")))
			}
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
			require.NoError(t, w.Open().Approve(t.Context(), want.Status.Run.ID, "b"))
			w.Rollout(request{}, nil)
			assert.Equal(t, []string{"b1", "b2"}, w.Written())
		}
	}
}

func TestAReleasedMoveIsFollowed(t *testing.T) {
	t.Parallel()
	w, _ := restoreRecord(t, "testdata/third")
	want := viewOf(t, w)

	w.Edit("record: file://moved\n", "")
	_, err := w.Open().Progress(t.Context())
	assert.ErrorContains(t, err, "set `record: file://moved`", "the seal stops a fleet file that names no location")

	require.NoError(t, os.RemoveAll(filepath.Join(recordOf(w), "events")))
	addKeys(w, "record: file://"+t.TempDir()+"\n")
	assert.Equal(t, want, viewOf(t, w), "without the seal, the stored location leads to the record")
}

func TestARunWithAScopeStartsFromAReleasedRecord(t *testing.T) {
	t.Parallel()
	w, _ := restoreRecord(t, "testdata/first")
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
