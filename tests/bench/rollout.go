package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// settleTime lets Flux finish the reconcile of the previous side.
const settleTime = time.Second

// rolloutSamples is the number of measurements of a change, which is short enough for noise to matter.
func rolloutSamples() int { return 2**samples + 1 }

// costs holds what each method took for the same work.
type costs map[string]*usage

func newCosts() costs {
	c := costs{}
	for _, method := range methods {
		c[method] = &usage{}
	}
	return c
}

func (c costs) show(work string) {
	for _, method := range methods {
		c[method].wall.show(fmt.Sprintf("%s: %s, with %.2f CPU seconds", work, method, c[method].cpu.median()))
	}
}

// speedup returns how many times faster than another method ours is, in whole wall time.
func (c costs) speedup(over string) float64 { return c[over].wall.median() / c[ours].wall.median() }

// floorSpeedup is the speedup over stock that no method can exceed by much.
func (c costs) floorSpeedup() float64 { return c[stock].wall.median() / c[floor].wall.median() }

// measureChange measures a new commit and value, and then a rollout that changes nothing.
func measureChange(ctx context.Context, b *bench) error {
	return withInstalledSides(ctx, b, "c", 0, func(sides map[string]*side) error {
		changes, err := takeTurns(ctx, b, sides, true)
		if err != nil {
			return err
		}
		wait := sides[floor].waited[1:] // the first was the install
		changes.show("change")
		wait.show("change: the floor's wait for Flux")
		b.result.addAtLeast("change_wall", changes.speedup(stock), 3)
		b.result.add("change_vs_careful", changes.speedup(careful))
		b.result.add("change_floor", changes.floorSpeedup())
		b.result.addAtLeast("change", (changes[stock].wall.median()-wait.median())/(changes[ours].wall.median()-wait.median()), 3)

		noops, err := takeTurns(ctx, b, sides, false)
		if err != nil {
			return err
		}
		noops.show("noop")
		b.result.add("noop_wall", noops.speedup(stock))
		b.result.add("noop_vs_careful", noops.speedup(careful))
		return measureEmbeddedNoop(ctx, b, sides)
	})
}

// measureEmbeddedNoop measures a rollout that changes nothing in a process that already runs, as in a portal.
func measureEmbeddedNoop(ctx context.Context, b *bench, sides map[string]*side) error {
	var stockTimes, ourTimes series
	theirs := baseline{dir: sides[stock].dir, sync: stock, commit: sides[stock].commit, isInstalled: true}
	for range rolloutSamples() {
		if err := stockTimes.time(func() error { return theirs.stock(ctx) }); err != nil {
			return err
		}
		time.Sleep(settleTime)
		if err := ourTimes.time(func() error { return rollOutEmbedded(ctx, sides[ours].dir) }); err != nil {
			return err
		}
	}
	stockTimes.show("noop, embedded: " + stock)
	ourTimes.show("noop, embedded: " + ours)
	b.result.addAtLeast("noop", stockTimes.median()/ourTimes.median(), 30)
	return nil
}

// rollOutEmbedded does everything that the rollout command does, starting with reading the fleet file.
func rollOutEmbedded(ctx context.Context, dir string) error {
	f, err := fleet.Load(filepath.Join(dir, "fleet.yaml"))
	if err != nil {
		return err
	}
	driver, err := rollout.Open(ctx, f, rollout.Options{})
	if err != nil {
		return err
	}
	_, err = driver.Rollout(ctx, rollout.Request{})
	return errors.Join(err, driver.Close())
}

// manyCRDs is the number of CRDs on a cluster that runs many operators.
const manyCRDs = 300

// measureChangeWithCRDs measures a new commit and value on clusters that have many CRDs.
func measureChangeWithCRDs(ctx context.Context, b *bench) error {
	return withInstalledSides(ctx, b, "crds", manyCRDs, func(sides map[string]*side) error {
		changes, err := takeTurns(ctx, b, sides, true)
		if err != nil {
			return err
		}
		changes.show(fmt.Sprintf("change, with %d CRDs", manyCRDs))
		b.result.add("crds_change_wall", changes.speedup(stock))
		b.result.add("crds_change_vs_careful", changes.speedup(careful))
		return nil
	})
}

// withInstalledSides starts clusters that all sides share. The sides' installs are not measured.
func withInstalledSides(ctx context.Context, b *bench, prefix string, crds int, use func(map[string]*side) error) error {
	return withClusters(ctx, b, prefix, func(l *lab.Lab, clusters []*lab.Cluster) error {
		sides := map[string]*side{}
		for _, method := range methods {
			s, err := newSide(ctx, l, method, clusters)
			if err != nil {
				return err
			}
			if err := s.rollOut(ctx, b, new(usage)); err != nil {
				return err
			}
			sides[method] = s
		}
		for _, c := range clusters {
			if err := addCRDs(ctx, c, crds); err != nil {
				return err
			}
		}
		return use(sides)
	})
}

// takeTurns lets the sides alternate, so that a slow period of the machine affects them all.
func takeTurns(ctx context.Context, b *bench, sides map[string]*side, withChange bool) (costs, error) {
	measured := newCosts()
	for range rolloutSamples() {
		for _, method := range methods {
			s := sides[method]
			if withChange {
				if err := s.change(ctx); err != nil {
					return nil, err
				}
			}
			time.Sleep(settleTime)
			if err := s.rollOut(ctx, b, measured[method]); err != nil {
				return nil, err
			}
		}
	}
	return measured, nil
}

// measureInstall gives each measurement new clusters.
func measureInstall(ctx context.Context, b *bench) error {
	installs := newCosts()
	for sample := range *samples {
		for _, method := range methods {
			err := withClusters(ctx, b, fmt.Sprint(method, sample, "-"), func(l *lab.Lab, clusters []*lab.Cluster) error {
				s, err := newSide(ctx, l, method, clusters)
				if err != nil {
					return err
				}
				return s.rollOut(ctx, b, installs[method])
			})
			if err != nil {
				return err
			}
		}
	}
	installs.show("install")
	b.result.addAtLeast("install", installs.speedup(stock), 1.5)
	b.result.add("install_vs_careful", installs.speedup(careful))
	b.result.add("install_floor", installs.floorSpeedup())
	return nil
}

// withClusters starts empty clusters, and stops them after use.
func withClusters(ctx context.Context, b *bench, prefix string, use func(*lab.Lab, []*lab.Cluster) error) error {
	l, err := b.lab(ctx)
	if err != nil {
		return err
	}
	if _, err := release.Bundle(ctx, flux.DefaultVersion); err != nil { // so that no side pays for the download
		return err
	}
	var started []*lab.Cluster
	for n := range *clusters {
		c, err := l.NewCluster(ctx, fmt.Sprint(prefix, n))
		if err != nil {
			return err
		}
		defer c.Stop()
		started = append(started, c)
	}
	return use(l, started)
}
