package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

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
		c[method].wall.show(work + ": " + method)
	}
}

// speedup returns how many times faster than another method ours is, in whole wall time.
func (c costs) speedup(over string) float64 { return c[over].wall.median() / c[ours].wall.median() }

// floorSpeedup is the speedup over stock that no method can exceed by much.
func (c costs) floorSpeedup() float64 { return c[stock].wall.median() / c[floor].wall.median() }

// measureChange measures a new commit and value, and then a rollout that changes nothing.
func measureChange(ctx context.Context, b *bench) error {
	return withInstalledSides(ctx, b, "c", 0, func(sides []*side) error {
		changes, err := takeTurns(ctx, b, sides, true)
		if err != nil {
			return err
		}
		wait := sides[len(sides)-1].waited[1:] // the first was the install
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
		b.result.addAtLeast("noop", noops.speedup(stock), 30)
		b.result.add("noop_vs_careful", noops.speedup(careful))
		return nil
	})
}

// manyCRDs is the number of CRDs on a cluster that runs many operators.
const manyCRDs = 300

// measureChangeWithCRDs measures a new commit and value on clusters that have many CRDs.
func measureChangeWithCRDs(ctx context.Context, b *bench) error {
	return withInstalledSides(ctx, b, "crds", manyCRDs, func(sides []*side) error {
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
func withInstalledSides(ctx context.Context, b *bench, prefix string, crds int, use func([]*side) error) error {
	return withClusters(ctx, b, prefix, func(l *lab.Lab, clusters []*lab.Cluster) error {
		var sides []*side
		for _, method := range methods {
			s, err := newSide(ctx, l, method, clusters)
			if err != nil {
				return err
			}
			if err := s.rollOut(ctx, b, new(usage)); err != nil {
				return err
			}
			sides = append(sides, s)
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
func takeTurns(ctx context.Context, b *bench, sides []*side, withChange bool) (costs, error) {
	measured := newCosts()
	for range *samples {
		for _, s := range sides {
			if withChange {
				if err := s.change(ctx); err != nil {
					return nil, err
				}
			}
			time.Sleep(time.Second) // lets Flux finish the previous side's reconcile
			if err := s.rollOut(ctx, b, measured[s.method]); err != nil {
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

// addCRDs gives a cluster CRDs in groups of ten, each with 60 described fields. It returns once the API server has
// built the OpenAPI document with them, so that no side pays for that.
func addCRDs(ctx context.Context, c *lab.Cluster, count int) error {
	if count == 0 {
		return nil
	}
	var fields, manifests strings.Builder
	for n := range 60 {
		fmt.Fprintf(&fields, "field%d: {type: string, description: %q}, ", n, strings.Repeat("What this field means. ", 8))
	}
	for n := range count {
		fmt.Fprintf(&manifests, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widget%[1]ds.operator%[2]d.example.com}
spec:
  group: operator%[2]d.example.com
  scope: Namespaced
  names: {kind: Widget%[1]d, plural: widget%[1]ds}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s}}}}}}
`, n, n/10, fields.String())
	}
	kubectl := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", c.Kubeconfig}, args...)...)
	}
	create := kubectl("create", "--validate=false", "-f", "-")
	create.Stdin = strings.NewReader(manifests.String())
	if _, err := runUnmeasured(create); err != nil {
		return err
	}
	for range 60 {
		document, err := runUnmeasured(kubectl("get", "--raw", "/openapi/v2"))
		if err != nil || strings.Contains(document, fmt.Sprintf(`"Widget%d"`, count-1)) {
			return err
		}
		time.Sleep(time.Second)
	}
	return fmt.Errorf("the OpenAPI document of %s lacks the new CRDs", c.Name)
}
