// Package tutorial runs the shell blocks of docs/tutorial.md, in order, on the lab's real clusters.
package tutorial

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// deployment is what one cluster runs. The zero value is a cluster without Flux.
type deployment struct {
	// commit is the revision that Flux has applied, as Git names it in the reader's clone.
	commit   string
	imageTag string
	greeting string
}

var (
	noFlux   = deployment{}
	original = deployment{commit: "main", imageTag: "1.0", greeting: "Hello"}
	previous = deployment{commit: "main~1", imageTag: "1.0", greeting: "Hello"}
	changed  = deployment{commit: "main", imageTag: "2.0", greeting: "Howdy"}
)

// stages lists the page's sections, with what the two clusters must run after each.
var stages = []struct {
	title      string
	c1, c2     deployment
	labStopped bool
}{
	{title: "1. Start the lab", c1: noFlux, c2: noFlux},
	{title: "2. Describe the fleet", c1: noFlux, c2: noFlux},
	{title: "3. Install Flux and the application", c1: original, c2: original},
	{title: "4. Prepare a change", c1: previous, c2: previous},
	{title: "5. Roll out to dev", c1: changed, c2: previous},
	{title: "6. Approve prod", c1: changed, c2: changed},
	{title: "7. Roll back", c1: previous, c2: previous},
	{title: "8. Stop the lab", labStopped: true},
}

func TestTutorialWorksAsWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("this test starts real clusters")
	}
	dependOnSources(t)
	sections := readSections(t, filepath.Join(checkout, "docs", "tutorial.md"))
	require.Len(t, sections, len(stages))

	ctx := contextWithTimeToCleanUp(t)
	tempDir := t.TempDir()
	t.Cleanup(func() { stopLab(t, filepath.Join(tempDir, "fluxfleet-tutorial")) })
	sh := newShell(t, tempDir)

	for i, stage := range stages {
		require.Equal(t, stage.title, sections[i].title)
		started := time.Now()
		for _, b := range sections[i].blocks {
			runBlock(ctx, t, sh, b)
		}
		if stage.labStopped {
			requireStopped(ctx, t, sh, "c1")
			requireStopped(ctx, t, sh, "c2")
		} else {
			requireRuns(ctx, t, sh, "c1", stage.c1)
			requireRuns(ctx, t, sh, "c2", stage.c2)
		}
		t.Logf("%s: passed in %s", stage.title, time.Since(started).Round(time.Second/10))
	}
}

func runBlock(ctx context.Context, t *testing.T, sh *shell, b block) {
	r := sh.run(ctx, t, b.script)
	t.Logf("$ %s%s%s", b.script, r.stderr, r.stdout)
	require.Equal(t, b.exitCode, r.exitCode, "the block's exit code")
	require.Empty(t, firstMissingLine(b.output, r.stdout), "the page shows a line that the block did not print")
}

// requireRuns asks the cluster itself, and so does not rely on what fluxfleet reports.
func requireRuns(ctx context.Context, t *testing.T, sh *shell, cluster string, want deployment) {
	get := func(arguments string) string {
		return sh.output(ctx, t, fmt.Sprintf("kubectl --kubeconfig %s.kubeconfig get %s", cluster, arguments))
	}
	if want == noFlux {
		require.Empty(t, get("namespace flux-system hello --ignore-not-found --output name"), cluster)
		return
	}
	commit := sh.output(ctx, t, "git -C repo rev-parse "+want.commit)
	applied := get("--namespace flux-system kustomization platform-hello --output jsonpath='{.status.lastAppliedRevision}'")
	require.Contains(t, applied, commit, "the revision that Flux has applied on %s", cluster)

	const fields = "{.items[0].spec.template.spec.containers[0].image}, {.items[0].status.readyReplicas} ready, {.items[1].data.message}"
	workload := get("--namespace hello deployment/hello configmap/hello --output jsonpath='" + fields + "'")
	require.Equal(t, fmt.Sprintf("example.com/hello:%s, 1 ready, %s from %s", want.imageTag, want.greeting, cluster), workload)
}

func requireStopped(ctx context.Context, t *testing.T, sh *shell, cluster string) {
	r := sh.run(ctx, t, fmt.Sprintf("kubectl --kubeconfig %s.kubeconfig get --raw /readyz", cluster))
	require.Contains(t, r.stderr, "refused", "the API server of %s must no longer accept connections", cluster)
}

// contextWithTimeToCleanUp ends at an interrupt, and shortly before go test's timeout. The lab runs in the
// background, and would outlive a test process that exited without its cleanup.
func contextWithTimeToCleanUp(t *testing.T) context.Context {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	t.Cleanup(stop)
	deadline, hasDeadline := t.Deadline()
	if !hasDeadline {
		return ctx
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-40*time.Second))
	t.Cleanup(cancel)
	return ctx
}

// stopLab stops a lab that a failed test has left running.
func stopLab(t *testing.T, dir string) {
	if _, err := os.Stat(dir); os.IsNotExist(err) {
		return
	}
	output, err := exec.Command(filepath.Join(checkout, "bin", "lab"), "down", "--dir", dir).CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

// dependOnSources lists the directories that the page builds from. This package imports none of them, so go
// test would otherwise reuse a cached pass after they had changed.
func dependOnSources(t *testing.T) {
	for _, dir := range []string{"automation", "cmd/fluxfleet", "components", "internal", "stacks", "tests/lab"} {
		err := filepath.WalkDir(filepath.Join(checkout, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		require.NoError(t, err)
	}
}
