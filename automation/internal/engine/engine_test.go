package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/tests/lab"
	"github.com/fluxfleet/fluxfleet/tests/leak"
)

// newEngine uses the real CLI, behind a script that records each call in the file "calls".
func newEngine(t *testing.T) (_ Engine, dir string) {
	if testing.Short() {
		t.Skip("this needs the Pulumi CLI")
	}
	tools, err := lab.InstallTools(t.Context())
	require.NoError(t, err)
	dir = t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\necho \"$*\" >>'%s/calls'\nexec '%s/pulumi' \"$@\"\n", dir, tools.Bin)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pulumi"), []byte(script), 0o700))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("PULUMI_SKIP_UPDATE_CHECK", "true")
	t.Setenv("PULUMI_HOME", t.TempDir())
	t.Setenv("TMPDIR", t.TempDir())
	return new(CLI).Project(Config{Project: "p", Backend: "file://" + dir, Grace: time.Minute, Env: map[string]string{"PULUMI_CONFIG_PASSPHRASE": "sesame"}}), dir
}

func exportsItsName(stack string) Update {
	return Update{Stack: stack, Create: true, Program: func(ctx *pulumi.Context) error {
		ctx.Export("name", pulumi.String(stack))
		return nil
	}}
}

func TestParallelStacksKeepTheirOwnState(t *testing.T) {
	e, _ := newEngine(t)
	var all errgroup.Group
	for n := range 20 {
		all.Go(func() error {
			name := fmt.Sprint("s", n)
			if _, err := e.Up(t.Context(), exportsItsName(name)); err != nil {
				return err
			}
			outputs, err := e.PlainOutputs(t.Context(), name)
			assert.Equal(t, strconv.Quote(name), string(outputs["name"]))
			return err
		})
	}
	require.NoError(t, all.Wait())
}

func TestAnUpdateIsOneProcess(t *testing.T) {
	e, dir := newEngine(t)
	for range 3 {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "calls")))
		_, err := e.Up(t.Context(), exportsItsName("s"))
		require.NoError(t, err)
	}
	calls, err := os.ReadFile(filepath.Join(dir, "calls"))
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(calls), "\n"), "%s", calls)
}

func TestAPrecreatedStackHasNoFailedStartAndKeepsItsState(t *testing.T) {
	e, dir := newEngine(t)
	e.PrecreateStack(t.Context(), "s")
	_, err := e.Up(t.Context(), exportsItsName("s"))
	require.NoError(t, err)
	calls, err := os.ReadFile(filepath.Join(dir, "calls"))
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(calls), " up "), "%s", calls)

	e.PrecreateStack(t.Context(), "s")
	outputs, err := e.PlainOutputs(t.Context(), "s")
	require.NoError(t, err)
	assert.JSONEq(t, `"s"`, string(outputs["name"]))
}

// pulumiOfVersion returns a CLI whose pulumi only prints a version.
func pulumiOfVersion(t *testing.T, version string) *CLI {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pulumi"), []byte("#!/bin/sh\necho "+version+"\n"), 0o700))
	t.Setenv("PATH", dir)
	return new(CLI)
}

func TestAPulumiThatIgnoresOurVariablesIsRefused(t *testing.T) {
	for version, isRefused := range map[string]bool{"v3.153.1": true, "v3.154.0": false} {
		cli := pulumiOfVersion(t, version)
		_, versionErr := cli.Version()
		for _, err := range []error{versionErr, cli.Project(Config{Project: "p"}).Unlock(t.Context(), "s")} {
			if isRefused {
				assert.ErrorContains(t, err, "is 3.153.1, and fluxfleet needs 3.154.0 or later")
			} else {
				assert.NoError(t, err)
			}
		}
	}
}

func TestAnOldPulumiIsRefusedForExcludingResources(t *testing.T) {
	check := func(version string) error {
		return pulumiOfVersion(t, version).Project(Config{}).CheckCanExclude(t.Context())
	}
	assert.ErrorContains(t, check("v3.186.0"), "needs Pulumi 3.187.0 or later")
	assert.NoError(t, check("v3.187.0"))
}

func TestALongLivedHostLeaksNothing(t *testing.T) {
	e, dir := newEngine(t)
	for _, stack := range []string{"free", "locked"} {
		_, err := e.Up(t.Context(), exportsItsName(stack))
		require.NoError(t, err)
	}
	locks := filepath.Join(dir, ".pulumi/locks/organization/p/locked")
	require.NoError(t, os.MkdirAll(locks, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(locks, "theirs.json"), []byte(`{"pid": 1, "username": "ci", "hostname": "elsewhere"}`), 0o600))

	defer leak.Check(t)()
	for range 8 {
		_, err := e.Up(t.Context(), exportsItsName("free"))
		require.NoError(t, err)
		_, err = e.Up(t.Context(), exportsItsName("locked"))
		require.ErrorIs(t, err, ErrLocked)
	}
}

// registersAComponent returns an update that calls check once Pulumi has registered the resource "part".
func registersAComponent(check func()) Update {
	return Update{Stack: "s", Create: true, Program: func(ctx *pulumi.Context) error {
		part := new(pulumi.ResourceState)
		if err := ctx.RegisterComponentResource("test:index:Part", "part", part); err != nil {
			return err
		}
		ctx.Export("urn", part.URN().ApplyT(func(urn pulumi.URN) string {
			check()
			return string(urn)
		}))
		return nil
	}}
}

func TestAnUpdateSkipsCheckpointsAndChangesNothingIfItsPreparationFails(t *testing.T) {
	e, dir := newEngine(t)
	isStored := func() bool {
		state, err := os.ReadFile(filepath.Join(dir, ".pulumi/stacks/p/s.json"))
		assert.NoError(t, err)
		return strings.Contains(string(state), "test:index:Part")
	}
	update := registersAComponent(func() { assert.False(t, isStored(), "a checkpoint was stored") })
	update.SkipCheckpoints = true
	_, err := e.Up(t.Context(), update)
	require.NoError(t, err)
	require.True(t, isStored())

	// The preparation ends only once Pulumi has locked the stack, so the two must overlap.
	refused := errors.New("cannot hold")
	emptying := exportsItsName("s")
	emptying.Prepare = func() error {
		assert.Eventually(t, func() bool {
			locks, _ := filepath.Glob(filepath.Join(dir, ".pulumi/locks/organization/p/s/*.json"))
			return len(locks) > 0
		}, time.Minute, 10*time.Millisecond)
		return refused
	}
	_, err = e.Up(t.Context(), emptying)
	assert.Equal(t, refused, err)
	assert.True(t, isStored(), "the resource was deleted")
}

func TestAnUpdatesTimeoutStartsAfterItsPreparation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		prepared := startPreparation(func() error {
			time.Sleep(time.Hour)
			return nil
		})
		ctx, stop := prepared.thenTimeout(t.Context(), time.Minute)
		defer stop()
		<-ctx.Done()
		assert.ErrorIs(t, context.Cause(ctx), ErrTimeout)
		assert.Equal(t, time.Hour+time.Minute, time.Since(start))
	})
}

func TestPulumiIsAskedForItsVersionOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("this needs the Pulumi CLI")
	}
	tools, err := lab.InstallTools(t.Context())
	require.NoError(t, err)
	home := t.TempDir()
	t.Setenv("PATH", tools.Bin)
	t.Setenv("PULUMI_HOME", home)
	t.Setenv(scratch.CacheVariable, t.TempDir())
	for range 2 {
		version, err := new(CLI).Version()
		require.NoError(t, err)
		assert.Equal(t, "3.277.0", version)
	}
	logs, err := os.ReadDir(filepath.Join(home, "logs")) // each process leaves one
	require.NoError(t, err)
	assert.Len(t, logs, 1)
}

func TestAShimIsAskedForItsVersionEachTime(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pulumi"), []byte("#!/bin/sh\necho $CHOSEN\n"), 0o700))
	t.Setenv("PATH", dir)
	t.Setenv(scratch.CacheVariable, t.TempDir())
	for _, chosen := range []string{"3.200.0", "3.210.0"} {
		t.Setenv("CHOSEN", chosen)
		version, err := new(CLI).Version()
		require.NoError(t, err)
		assert.Equal(t, chosen, version)
	}
}
