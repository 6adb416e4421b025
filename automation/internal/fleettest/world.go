// Package fleettest gives tests a fleet of fake clusters with a fake Pulumi, a real Git repository and a real run record.
// Everything between those is the product.
package fleettest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/fake"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/seams"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/stacks"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// World is a fleet file, its repository, and stand-ins for its clusters.
type World struct {
	// Name is the fleet's, which no other world has. File is its file.
	Name, File string
	// Options are what Open gives a driver.
	Options rollout.Options
	// Clusters are the fake clusters, and Seams is what puts a driver on them.
	Clusters *fake.Kind
	Seams    seams.Set

	t    testing.TB
	git  *lab.Git
	repo *lab.Repository

	mu      sync.Mutex
	commits int
	updates []engine.Update
	writes  []string
	// isWriting holds the clusters whose current step has been counted in writes.
	isWriting      map[string]bool
	inFlight, peak int
	hook           func(ctx context.Context, name string) error
}

var worlds atomic.Int32

// New returns a world with one commit. Each wave is a line of the fleet file, such as "soak: 1s", and
// each size its number of clusters. Waves are named a, b and so on, and their clusters a1, a2.
func New(t testing.TB, sizes []int, waves ...string) *World {
	dir := t.TempDir()
	git, stop, err := lab.StartGit(dir)
	require.NoError(t, err)
	t.Cleanup(stop)
	w := &World{Name: fmt.Sprintf("fleet-%d-%d", os.Getpid(), worlds.Add(1)), File: filepath.Join(dir, "fleet.yaml"), t: t, git: git, isWriting: map[string]bool{}}
	w.ResetClusters()
	w.Options = rollout.Options{Actor: "tester", Env: map[string]string{"CI": ""}}
	w.repo, err = git.NewRepository(t.Context(), "repo", filepath.Join(dir, "repo"))
	require.NoError(t, err)
	w.Push()

	var file strings.Builder
	fmt.Fprintf(&file, "name: %s\ndefaults:\n  flux: {install: false}\n  values: {colour: red}\n"+
		"  syncs: {app: {git: {url: %q}, kustomizations: {all: {path: app, prune: true}}}}\nwaves:\n", w.Name, w.repo.URL)
	for i := range sizes {
		fmt.Fprintf(&file, "  - {name: %c, select: wave=%[1]c, %s}\n", 'a'+i, append(waves, make([]string, len(sizes))...)[i])
	}
	file.WriteString("clusters:\n")
	for i, size := range sizes {
		for n := 1; n <= size; n++ {
			name := fmt.Sprintf("%c%0*d", 'a'+i, len(fmt.Sprint(size)), n)
			fmt.Fprintf(&file, "  %s: {labels: {wave: %c}, kubernetes: {context: %[1]s}}\n", name, 'a'+i)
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

// AddSync gives every cluster another sync, which follows the same branch and applies a folder of its own name.
func (w *World) AddSync(name string) {
	w.Commit(name+"/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+name+", namespace: default}\n")
	w.Edit("syncs: {", fmt.Sprintf("syncs: {%s: {git: {url: %q}, kustomizations: {all: {path: %[1]s}}}, ", name, w.repo.URL))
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

// Repository returns the fleet's repository.
func (w *World) Repository() *lab.Repository { return w.repo }

// RepositoryURL returns the URL that the fleet file gives for its repository.
func (w *World) RepositoryURL() string { return w.repo.URL }

// NewRepository returns another repository on the same server, such as a tenant's.
func (w *World) NewRepository(name string) *lab.Repository {
	repository, err := w.git.NewRepository(w.t.Context(), name, w.t.TempDir())
	require.NoError(w.t, err)
	return repository
}

// PushBad makes a commit that is unhealthy on every cluster.
func (w *World) PushBad() string {
	w.mu.Lock() // so that no update writes the commit before it is bad
	defer w.mu.Unlock()
	commit := w.Push()
	w.Clusters.BreakRevision(commit)
	return commit
}

// Break makes a cluster unhealthy whatever it runs, or healthy again.
func (w *World) Break(name string, broken bool) {
	w.Clusters.SetFaults(name, fake.Faults{Unhealthy: broken})
}

// OnWrite sets a function that each later update of a flux or sync stack calls first. An error fails the update.
func (w *World) OnWrite(hook func(ctx context.Context, name string) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hook = hook
}

// Hang makes writes wait until they are released or stopped. Each sends its cluster's name first.
func (w *World) Hang() (begun <-chan string, release func()) {
	names, released := make(chan string, 1000), make(chan struct{})
	w.OnWrite(func(ctx context.Context, name string) error {
		select {
		case names <- name:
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

// Updates returns the updates of flux and sync stacks since the last call, in order.
func (w *World) Updates() []engine.Update {
	w.mu.Lock()
	defer w.mu.Unlock()
	updates := w.updates
	w.updates = nil
	return updates
}

// Written returns the clusters that were written to since the last call, sorted, once for each step that did.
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

// beforeUpdate is called in each update of a cluster's flux or sync stack.
func (w *World) beforeUpdate(ctx context.Context, name string, update engine.Update) error {
	w.mu.Lock()
	w.updates = append(w.updates, update)
	if !w.isWriting[name] {
		w.isWriting[name] = true
		w.writes = append(w.writes, name)
	}
	w.inFlight++
	w.peak = max(w.peak, w.inFlight)
	hook := w.hook
	w.mu.Unlock()

	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.inFlight--
	}()
	if hook == nil {
		return nil
	}
	return hook(ctx, name)
}

// stepObserver notices the start of each deploy step by its first request, which is the stamp.
type stepObserver struct {
	cluster.Kind
	onStep func(name string)
}

func (o stepObserver) Open(ctx context.Context, r *stacks.Resolved) (cluster.Cluster, error) {
	opened, err := o.Kind.Open(ctx, r)
	return observedCluster{Cluster: opened, onStamp: func() { o.onStep(r.Name) }}, err
}

type observedCluster struct {
	cluster.Cluster
	onStamp func()
}

func (c observedCluster) Stamp(ctx context.Context, stateID string, takeOver bool) error {
	c.onStamp()
	return c.Cluster.Stamp(ctx, stateID, takeOver)
}

// ResetClusters replaces the clusters and the stacks with empty ones. Drivers that are open keep the old ones.
func (w *World) ResetClusters() {
	w.Clusters = fake.NewKind()
	w.Seams = w.Clusters.Seams(w.beforeUpdate)
	for key, kind := range w.Seams.Clusters {
		w.Seams.Clusters[key] = stepObserver{Kind: kind, onStep: func(name string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.isWriting[name] = false
		}}
	}
}

// Context returns the test's context, in which drivers are opened on the fakes.
func (w *World) Context() context.Context { return seams.With(w.t.Context(), w.Seams) }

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

// Ship rolls out, and approves each wave that asks for it.
func (w *World) Ship(request rollout.Request) *rollout.Status {
	w.t.Helper()
	driver := w.Open()
	status, err := driver.Rollout(w.t.Context(), request)
	for status != nil && status.Run.State == rollout.AwaitingApproval {
		require.NoError(w.t, driver.Approve(w.t.Context(), status.Run.ID, status.Run.Wave))
		status, err = driver.ContinueRun(w.t.Context(), status.Run.ID, false)
	}
	require.NoError(w.t, err)
	return status
}

// AwaitState waits until a run is in a state.
func (w *World) AwaitState(run string, state rollout.RunState) {
	w.t.Helper()
	driver := w.Open()
	require.Eventually(w.t, func() bool {
		status, err := driver.RunProgress(w.t.Context(), run)
		return err == nil && status.Run.State == state
	}, time.Minute, 20*time.Millisecond, "run %s is not %s", run, state)
}

// Background starts a rollout, and returns a function that waits for it.
func (w *World) Background(ctx context.Context) (wait func() (*rollout.Status, error)) {
	return w.BackgroundWith(ctx, rollout.Request{})
}

// BackgroundWith is Background with a request.
func (w *World) BackgroundWith(ctx context.Context, request rollout.Request) (wait func() (*rollout.Status, error)) {
	var status *rollout.Status
	var err error
	var running sync.WaitGroup
	driver := w.Open()
	running.Go(func() { status, err = driver.Rollout(ctx, request) })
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
