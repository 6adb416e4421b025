package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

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

// simulateOnce prints the seconds of a whole rollout, pre-checks included.
func simulateOnce(ctx context.Context, dir string, size int) error {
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

// atScale gives each rollout a process, whose peak memory is then the driver's.
func atScale(ctx context.Context, dir string, result *figures) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sizes := []int{1000, 10_000}
	seconds, megabytes := make([]series, len(sizes)), make([]series, len(sizes))
	for range *samples {
		for i, size := range sizes {
			cmd := exec.CommandContext(ctx, self, "-simulate", strconv.Itoa(size))
			cmd.Env, cmd.Stderr = append(os.Environ(), "TMPDIR="+dir), os.Stderr
			printed, err := cmd.Output()
			if err != nil {
				return err
			}
			took, err := strconv.ParseFloat(strings.TrimSpace(string(printed)), 64)
			if err != nil {
				return err
			}
			peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
			if runtime.GOOS == "linux" { // where it is in kibibytes
				peak *= 1024
			}
			seconds[i], megabytes[i] = append(seconds[i], took), append(megabytes[i], peak)
		}
	}
	for i, size := range sizes {
		seconds[i].show(fmt.Sprintf("%d fake clusters, in %.0f MB", size, megabytes[i].median()))
	}
	result.add("driver_mb", megabytes[0].median())
	result.add("growth", seconds[1].median()/seconds[0].median())
	return withAge(ctx, filepath.Join(dir, "aged"))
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
