// Package fleettest gives tests a fleet of simulated clusters, with a real repository and a real record.
package fleettest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/simulated"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// World is a fleet file, its repository, and stand-ins for its clusters.
type World struct {
	// Name is the fleet's, which no other world has. File is its file.
	Name, File string
	// Options are what Open gives a driver.
	Options rollout.Options

	t    testing.TB
	repo *lab.Repository

	mu             sync.Mutex
	commits        int
	bad            map[string]bool
	writes         []string
	inFlight, peak int
	hook           func(ctx context.Context, cluster string) error
}

var worlds atomic.Int32

// New returns a world with one commit. Each wave is a line of the fleet file, such as "soak: 1s", and
// each size its number of clusters. Waves are named a, b and so on, and their clusters a1, a2.
func New(t testing.TB, sizes []int, waves ...string) *World {
	dir := t.TempDir()
	git, stop, err := lab.StartGit(dir)
	require.NoError(t, err)
	t.Cleanup(stop)
	w := &World{Name: fmt.Sprintf("fleet-%d-%d", os.Getpid(), worlds.Add(1)), File: filepath.Join(dir, "fleet.yaml"), t: t, bad: map[string]bool{}}
	w.Options = rollout.Options{Actor: "tester", Env: map[string]string{"CI": ""}}
	w.repo, err = git.NewRepository(t.Context(), "repo", filepath.Join(dir, "repo"))
	require.NoError(t, err)
	w.Push()

	var file strings.Builder
	fmt.Fprintf(&file, "name: %s\ndefaults:\n  kubernetes: {}\n  flux: {install: false}\n  values: {colour: red}\n"+
		"  syncs: {app: {git: {url: %q}, kustomizations: {all: {path: app, prune: true}}}}\nwaves:\n", w.Name, w.repo.URL)
	for i := range sizes {
		fmt.Fprintf(&file, "  - {name: %c, select: wave=%[1]c, %s}\n", 'a'+i, append(waves, make([]string, len(sizes))...)[i])
	}
	file.WriteString("clusters:\n")
	for i, size := range sizes {
		for n := 1; n <= size; n++ {
			fmt.Fprintf(&file, "  %c%0*d: {labels: {wave: %[1]c}}\n", 'a'+i, len(fmt.Sprint(size)), n)
		}
	}
	require.NoError(t, os.WriteFile(w.File, []byte(file.String()), 0o600))
	return w
}

// Edit replaces text in the fleet file.
func (w *World) Edit(old, replacement string) {
	content, err := os.ReadFile(w.File)
	require.NoError(w.t, err)
	require.Contains(w.t, string(content), old)
	require.NoError(w.t, os.WriteFile(w.File+".new", []byte(strings.Replace(string(content), old, replacement, 1)), 0o600))
	require.NoError(w.t, os.Rename(w.File+".new", w.File))
}

// Push makes a commit that changes a ConfigMap, with any more lines for its data, and returns its hash.
func (w *World) Push(lines ...string) string {
	w.commits++
	data := append([]string{fmt.Sprintf("release: r%d", w.commits), "colour: ${colour}"}, lines...)
	commit, err := w.repo.Push(w.t.Context(), map[string]string{
		"app/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, namespace: default}\ndata:\n  " + strings.Join(data, "\n  ") + "\n",
	})
	require.NoError(w.t, err)
	return commit
}

// Commit writes files, given as names and contents in turn, and pushes them to the current branch. An empty
// content removes its file.
func (w *World) Commit(namesAndContents ...string) string {
	files := map[string]string{}
	for pair := range slices.Chunk(namesAndContents, 2) {
		if pair[1] == "" {
			w.Git("rm", pair[0])
		} else {
			files[pair[0]] = pair[1]
		}
	}
	commit, err := w.repo.Push(w.t.Context(), files)
	require.NoError(w.t, err)
	return commit
}

// Git runs git in the repository's working copy.
func (w *World) Git(args ...string) {
	_, err := w.repo.Run(w.t.Context(), args)
	require.NoError(w.t, err)
}

// RepositoryURL returns the URL that the fleet file gives for its repository.
func (w *World) RepositoryURL() string { return w.repo.URL }

// PushBad makes a commit that no cluster runs well.
func (w *World) PushBad() string {
	w.mu.Lock() // so that no cluster sees it before it is bad
	defer w.mu.Unlock()
	commit := w.Push()
	w.bad[commit] = true
	return commit
}

// Break makes a cluster unwell whatever it runs, or well again.
func (w *World) Break(cluster string, broken bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bad[cluster] = broken
}

// OnWrite has a function called in each write from now on.
func (w *World) OnWrite(hook func(ctx context.Context, cluster string) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hook = hook
}

// Hang makes writes wait until they are released or stopped. Each sends its cluster's name first.
func (w *World) Hang() (begun <-chan string, release func()) {
	names, released := make(chan string, 1000), make(chan struct{})
	w.OnWrite(func(ctx context.Context, cluster string) error {
		select {
		case names <- cluster:
		default:
		}
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return names, sync.OnceFunc(func() { close(released) })
}

// Written returns the clusters that were written to since the last call, sorted.
func (w *World) Written() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := slices.Sorted(slices.Values(w.writes))
	w.writes = nil
	return writes
}

// Peak returns the most writes that were ever in flight together.
func (w *World) Peak() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.peak
}

// Write is a simulated.Clusters method.
func (w *World) Write(ctx context.Context, target rulebook.Target) (err error) {
	w.mu.Lock()
	w.writes, w.inFlight = append(w.writes, target.Cluster), w.inFlight+1
	w.peak = max(w.peak, w.inFlight)
	hook := w.hook
	w.mu.Unlock()
	if hook != nil {
		err = hook(ctx, target.Cluster)
	}
	w.mu.Lock()
	w.inFlight--
	w.mu.Unlock()
	return errors.Join(err, w.Look(ctx, target))
}

// Look is a simulated.Clusters method.
func (w *World) Look(_ context.Context, target rulebook.Target) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bad[target.Cluster] || w.bad[target.Revisions["app"].Hash] {
		return errors.New("Deployment default/<b>web</b> is not ready") //nolint:staticcheck // a kind
	}
	return nil
}

// Context returns the test's context, in which drivers are opened on the simulated clusters.
func (w *World) Context() context.Context { return simulated.With(w.t.Context(), w) }

// Load reads the fleet file as it is now.
func (w *World) Load(context.Context) (*fleet.Fleet, error) { return fleet.Load(w.File) }

// Open returns a new driver, as another process would have.
func (w *World) Open() *rollout.Driver {
	f, err := fleet.Load(w.File)
	require.NoError(w.t, err)
	driver, err := rollout.Open(w.Context(), f, w.Options)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { require.NoError(w.t, driver.Close()) })
	return driver
}

// Rollout rolls out with a new driver, and requires an error that matches want, or none.
func (w *World) Rollout(request rollout.Request, want error) *rollout.Status {
	w.t.Helper()
	status, err := w.Open().Rollout(w.t.Context(), request)
	require.ErrorIs(w.t, err, want)
	return status
}

// Background starts a rollout, and returns a function that waits for it.
func (w *World) Background(ctx context.Context) (wait func() (*rollout.Status, error)) {
	var status *rollout.Status
	var err error
	var running sync.WaitGroup
	driver := w.Open()
	running.Go(func() { status, err = driver.Rollout(ctx, rollout.Request{}) })
	w.t.Cleanup(running.Wait)
	return func() (*rollout.Status, error) {
		running.Wait()
		return status, err
	}
}

// States returns each cluster's state, as "a1:healthy b1:pending".
func States(status *rollout.Status) string {
	var all []string
	for _, c := range status.Clusters {
		all = append(all, c.Name+":"+string(c.State))
	}
	return strings.Join(all, " ")
}
