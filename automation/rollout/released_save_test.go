package rollout_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/process"
)

var saveRecord = flag.String("save-record", "", "a new folder under testdata for a record in today's format")

// saveReleasedRecord saves a record that has moved, and whose clusters come from a list. Its last run waits for an
// approval, after a superseded run, a failure, a skip, an aimed rollback and a freeze.
func saveReleasedRecord(t *testing.T, dir string) {
	w, unchecked := newReleasedWorld(t), request{SkipChecks: true}
	w.Edit("select: wave=a,", `select: wave=a, windows: [{allow: "0 0 * * *", duration: 24h, timeZone: UTC}], gates: [{command: ['true'], before: true}]`)
	useReleasedList(w)
	addTenant(t, w)
	w.Rollout(unchecked, rollout.ErrWaiting)

	moved := nameRecordLocation(w)
	w.Push()
	w.Ship(unchecked)
	w.PushBad()
	w.Rollout(request{SkipChecks: true, Key: "a key", Syncs: []string{"app"}}, rollout.ErrFailed)
	require.NoError(t, w.Open().Skip(t.Context(), "a1"))
	require.NoError(t, w.Open().Pause(t.Context()))
	_, err := w.Open().RollbackWith(t.Context(), aim{Syncs: []string{"app"}})
	require.NoError(t, err)
	require.NoError(t, w.Open().Freeze(t.Context(), rollout.FreezeRequest{Select: "wave=b", Reason: "an audit"}))
	require.NoError(t, w.Open().Unfreeze(t.Context(), "wave=b", "it is over"))
	w.Push()
	w.Rollout(unchecked, rollout.ErrWaiting)

	require.NoError(t, os.CopyFS(dir, os.DirFS(moved)))
	require.NoError(t, os.CopyFS(filepath.Join(dir, formerLocation), os.DirFS(recordOf(w))))
	shown, err := json.MarshalIndent(viewOf(t, w), "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "view.json"), shown, 0o644))
	replaceInFiles(t, dir, strings.NewReplacer(`"`+process.Host()+`"`, `"runner"`, recordOf(w)+" on "+process.Host(), "a folder on runner"))
}

// addTenant adds a nested source that follows a branch, so that each run pins it.
func addTenant(t *testing.T, w *fleettest.World) {
	tenant := w.NewRepository("team")
	_, err := tenant.Push(t.Context(), map[string]string{"team.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: team, namespace: default}}"})
	require.NoError(t, err)
	w.Commit("app/team.yaml", fmt.Sprintf(tenantManifests, tenant.URL))
}

func replaceInFiles(t *testing.T, dir string, replacer *strings.Replacer) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(replacer.Replace(string(content))), 0o644)
	}))
}

const tenantManifests = `
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: team, namespace: flux-system}, spec: {url: %q, ref: {branch: main}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: team, namespace: flux-system}, spec: {sourceRef: {kind: GitRepository, name: team}}}
`
