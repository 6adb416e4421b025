package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/benchsupport"
	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// simulation is a fleet of fake clusters that each have a value of their own.
type simulation struct {
	file  string
	fakes benchsupport.Fakes
}

func newSimulation(ctx context.Context, dir string, size int) (s simulation, stop func(), err error) {
	git, stop, err := lab.StartGit(dir)
	if err != nil {
		return s, func() {}, err
	}
	repo, err := git.NewRepository(ctx, "repo", filepath.Join(dir, "repo"))
	if err != nil {
		return s, stop, err
	}
	_, err = repo.Push(ctx, map[string]string{"apps/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, namespace: default}\ndata:\n  all: ${site} ${domain}\n"})
	var file strings.Builder
	fmt.Fprintf(&file, "name: bench\nbackend: file://state\nwaves: [{name: all, concurrency: 50}]\ndefaults:\n  flux: {install: false}\n  values: {domain: example.com}\n"+
		"  syncs: {app: {git: {url: %q}, kustomizations: {apps: {path: apps, prune: true}}}}\nclusters:\n", repo.URL)
	for n := range size {
		fmt.Fprintf(&file, "  c%d: {kubernetes: {context: c%[1]d}, labels: {region: r%d}, values: {site: site-%[1]d}}\n", n, n%20)
	}
	path := filepath.Join(dir, "fleet.yaml")
	return simulation{file: path, fakes: benchsupport.NewFakes()}, stop, errors.Join(err, os.WriteFile(path, []byte(file.String()), 0o600))
}

// with does something with a new driver, as a new process would.
func (s simulation) with(ctx context.Context, do func(*rollout.Driver) error) error {
	f, err := fleet.Load(s.file)
	if err != nil {
		return err
	}
	driver, err := rollout.Open(s.fakes.Context(ctx), f, rollout.Options{})
	if err != nil {
		return err
	}
	return errors.Join(do(driver), driver.Close())
}

func (s simulation) rollOut(ctx context.Context) error {
	return s.with(ctx, func(d *rollout.Driver) error { _, err := d.Rollout(ctx, rollout.Request{}); return err })
}

func (s simulation) start(ctx context.Context) error {
	return s.with(ctx, func(d *rollout.Driver) error { _, _, err := d.Start(ctx, rollout.Request{}); return err })
}

func (s simulation) status(ctx context.Context) error {
	return s.with(ctx, func(d *rollout.Driver) error { _, err := d.Status(ctx); return err })
}

// simulateOnce prints the seconds of a whole rollout, pre-checks included. Its argument is the number of clusters.
func simulateOnce(ctx context.Context, args []string) error {
	size, err := strconv.Atoi(strings.Join(args, " "))
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "simulation-")
	if err != nil {
		return err
	}
	s, stop, err := newSimulation(ctx, dir, size)
	defer stop()
	if err != nil {
		return err
	}
	var took series
	err = took.time(func() error { return s.rollOut(ctx) })
	fmt.Println(took[0])
	return err
}

// measureScale gives each rollout a process, whose peak memory is then the driver's.
func measureScale(ctx context.Context, b *bench) error {
	sizes := []int{1000, 10_000}
	seconds := make([]series, len(sizes))
	costs := make([]usage, len(sizes))
	for range *samples {
		for i, size := range sizes {
			printed, err := costs[i].run(b.child(ctx, "simulate", strconv.Itoa(size)))
			if err != nil {
				return err
			}
			took, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
			if err != nil {
				return err
			}
			seconds[i] = append(seconds[i], took)
		}
	}
	for i, size := range sizes {
		seconds[i].show(fmt.Sprintf("%d fake clusters, with no Pulumi process, in %.0f MB", size, costs[i].megabytes.median()))
	}
	b.result.addAtMost("driver_mb", costs[0].megabytes.median(), 300)
	b.result.addAtMost("growth", seconds[1].median()/seconds[0].median(), 12)
	return withAge(ctx, filepath.Join(b.dir, "aged"))
}

// withAge shows what a status and a run's start cost in a young record and in an old one, by turns.
func withAge(ctx context.Context, dir string) error {
	ages := []int{1, 1000}
	fleets, status, start := make([]simulation, len(ages)), make([]series, len(ages)), make([]series, len(ages))
	for i, age := range ages {
		s, stop, err := newSimulation(ctx, filepath.Join(dir, strconv.Itoa(age)), 10)
		defer stop()
		for n := 0; n < age && err == nil; n++ {
			err = s.rollOut(ctx)
		}
		if err != nil {
			return err
		}
		fleets[i] = s
	}
	for range 4 * *samples {
		for i, s := range fleets {
			if err := status[i].time(func() error { return s.status(ctx) }); err != nil {
				return err
			}
			if err := start[i].time(func() error { return s.start(ctx) }); err != nil {
				return err
			}
			if err := s.rollOut(ctx); err != nil {
				return err
			}
		}
	}
	for i, age := range ages {
		status[i].show(fmt.Sprintf("status, after %d runs", age))
		start[i].show(fmt.Sprintf("a run's start, after %d runs", age))
	}
	return nil
}
