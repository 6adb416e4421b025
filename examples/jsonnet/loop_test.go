package jsonnet_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

func TestTheTagThatFluxWroteSurvivesRegeneration(t *testing.T) {
	bin, dir := t.TempDir(), t.TempDir()
	built, err := exec.Command("go", "build", "-o", bin, "github.com/google/go-jsonnet/cmd/jsonnet", "../../cmd/fluxfleet-markers").CombinedOutput()
	require.NoError(t, err, string(built))
	require.NoError(t, os.CopyFS(dir, os.DirFS(".")))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Chdir(dir)
	run := func(script string, code int) string {
		t.Helper()
		cmd := exec.Command("bash", script)
		printed, _ := cmd.CombinedOutput()
		require.Equal(t, code, cmd.ProcessState.ExitCode(), string(printed))
		return string(printed)
	}
	read := func(name string) string {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		return string(text)
	}
	edit := func(old, replacement string) {
		require.NoError(t, os.WriteFile("shop.jsonnet", []byte(strings.Replace(read("shop.jsonnet"), old, replacement, 1)), 0o644))
	}
	output := filepath.Join("apps", "shop.yaml")

	first := read(output)
	require.NoError(t, os.RemoveAll("apps"))
	run("generate.sh", 0)
	require.Equal(t, first, read(output), "the example's own output is out of date")

	require.NoError(t, oracle.Update("apps", oracle.Policies{"flux-system:podinfo": {Name: "ghcr.io/stefanprodan/podinfo", Tag: "6.10"}}))
	updated := read(output)
	require.Equal(t, strings.NewReplacer("podinfo:6.0.0", "podinfo:6.10", "tag: 6.0.0", `tag: "6.10"`).Replace(first), updated)
	assert.Contains(t, run("check.sh", 0), "The files are current.")

	edit("replicas: 2", "replicas: 3")
	assert.Contains(t, run("check.sh", 1), "Deployment shop/web: spec.replicas differs")
	run("generate.sh", 0)
	want := strings.Replace(updated, "replicas: 2", "replicas: 3", 1)
	assert.Equal(t, want, read(output))
	run("check.sh", 0)

	edit("replicas: 3", "replicas: error 'broken'")
	run("generate.sh", 2)
	assert.Equal(t, want, read(output), "a generator that fails must leave the file unchanged")
}

func TestTheFleetFileIsValid(t *testing.T) {
	t.Setenv("READ_TOKEN", "read")
	t.Setenv("PUSH_TOKEN", "push")
	f, err := fleet.Load("fleet.yaml")
	require.NoError(t, err)
	assert.NoError(t, f.Check(t.Context()))
}
