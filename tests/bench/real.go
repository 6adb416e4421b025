package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// side is one way to take clusters to a commit and a value, and to wait until they are healthy with them.
type side struct {
	name string
	do   func(context.Context, *work) error
}

var sides = []side{{"stock", stockLoop}, {"fluxfleet", ourRollout}, {"floor", floor}}

// work is one side's job. Each side has a sync, a repository and state of its own, so they can share clusters.
type work struct {
	name, dir string
	repo      *lab.Repository
	clusters  []*lab.Cluster
	release   int
	commit    string
	// isFirst says that Flux is not there yet. waited is what the floor spent waiting for it.
	isFirst bool
	waited  series
}

func newWork(ctx context.Context, l *lab.Lab, name string, clusters []*lab.Cluster) (w *work, err error) {
	w = &work{name: name, clusters: clusters, isFirst: true}
	w.dir, err = os.MkdirTemp(l.Dir, name)
	if err != nil {
		return nil, err
	}
	w.repo, err = l.Git.NewRepository(ctx, filepath.Base(w.dir), filepath.Join(w.dir, "repo"))
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(w.dir, "state"), 0o700); err != nil {
		return nil, err
	}
	return w, w.change(ctx)
}

func (w *work) file() string { return filepath.Join(w.dir, "fleet.yaml") }

// change pushes a commit, and changes a value.
func (w *work) change(ctx context.Context) (err error) {
	w.release++
	w.commit, err = w.repo.Push(ctx, map[string]string{"apps/config.yaml": fmt.Sprintf(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\ndata:\n  all: commit-%d ${colour}\n", w.name, w.release)})
	file := fmt.Sprintf("name: bench\nbackend: file://state\nwaves: [{name: all, concurrency: %d}]\ndefaults:\n  values: {colour: value-%d}\n"+
		"  syncs: {%s: {git: {url: %q}, kustomizations: {apps: {path: apps, prune: true}}}}\nclusters:\n", len(w.clusters), w.release, w.name, w.repo.URL)
	for _, c := range w.clusters {
		file += fmt.Sprintf("  %s: {kubernetes: {kubeconfig: %q}}\n", c.Name, c.Kubeconfig)
	}
	return errors.Join(err, os.WriteFile(w.file(), []byte(file), 0o600))
}

// timed does a side's work, and then makes sure that the clusters really have the commit and the value.
func (w *work) timed(ctx context.Context, s side, into *series) error {
	if err := into.time(func() error { return s.do(ctx, w) }); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	w.isFirst = false
	for _, c := range w.clusters {
		got, err := exec.CommandContext(ctx, "kubectl", "--kubeconfig", c.Kubeconfig, "get", "configmap", w.name, "-o", "jsonpath={.data.all}").Output()
		if want := fmt.Sprintf("commit-%d value-%[1]d", w.release); err != nil || string(got) != want {
			return errors.Join(fmt.Errorf("%s left %s with %q, not %q", s.name, c.Name, got, want), err)
		}
	}
	return nil
}

// labWithFluxRelease returns the lab, with Flux's manifests in the cache so that no side pays for the download.
func labWithFluxRelease(ctx context.Context, b *bench) (*lab.Lab, error) {
	l, err := b.lab(ctx)
	if err != nil {
		return nil, err
	}
	_, err = release.Bundle(ctx, flux.DefaultVersion)
	return l, err
}

func measureChange(ctx context.Context, b *bench) error {
	l, err := labWithFluxRelease(ctx, b)
	if err != nil {
		return err
	}
	return withClusters(ctx, l, "c", func(clusters []*lab.Cluster) error { return measureChangeOn(ctx, l, clusters, &b.result) })
}

func withClusters(ctx context.Context, l *lab.Lab, prefix string, use func([]*lab.Cluster) error) error {
	var started []*lab.Cluster
	for n := range *clusters {
		c, err := l.NewCluster(ctx, fmt.Sprint(prefix, n))
		if err != nil {
			return err
		}
		defer c.Stop()
		started = append(started, c)
	}
	return use(started)
}

// measureChangeOn has the sides take turns, so that a slow period of the machine affects them all.
func measureChangeOn(ctx context.Context, l *lab.Lab, clusters []*lab.Cluster, result *figures) (err error) {
	works, changes, noops := make([]*work, len(sides)), make([]series, len(sides)), make([]series, len(sides))
	for i, s := range sides {
		works[i], err = newWork(ctx, l, s.name, clusters)
		if err != nil {
			return err
		}
		if err := works[i].timed(ctx, s, new(series)); err != nil { // the install is not measured here
			return err
		}
		works[i].waited = nil
	}
	for round := range 2 * *samples {
		for i, s := range sides {
			into := &noops[i]
			if round < *samples {
				into = &changes[i]
				if err := works[i].change(ctx); err != nil {
					return err
				}
			}
			time.Sleep(time.Second) // lets Flux finish the previous side's reconcile
			if err := works[i].timed(ctx, s, into); err != nil {
				return err
			}
		}
	}
	wait := works[2].waited[:*samples]
	for i, s := range sides {
		changes[i].show("change: " + s.name)
	}
	wait.show("change: the floor's wait for Flux")
	for i, s := range sides {
		noops[i].show("noop: " + s.name)
	}
	result.add("change", (changes[0].median()-wait.median())/(changes[1].median()-wait.median()))
	result.add("noop", noops[0].median()/noops[1].median())
	return nil
}

// measureInstall gives each measurement new clusters.
func measureInstall(ctx context.Context, b *bench) error {
	l, err := labWithFluxRelease(ctx, b)
	if err != nil {
		return err
	}
	installs := make([]series, len(sides))
	for sample := range *samples {
		for i, s := range sides {
			err := withClusters(ctx, l, fmt.Sprint(s.name, sample, "-"), func(clusters []*lab.Cluster) error {
				w, err := newWork(ctx, l, s.name, clusters)
				if err != nil {
					return err
				}
				return w.timed(ctx, s, &installs[i])
			})
			if err != nil {
				return err
			}
		}
	}
	for i, s := range sides {
		installs[i].show("install: " + s.name)
	}
	b.result.add("install", installs[0].median()/installs[1].median())
	return nil
}
