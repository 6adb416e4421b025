package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// measureDoctor runs doctor on a fleet of one real cluster, whose backend is a folder. It has no other stacks, or 5,000.
func measureDoctor(ctx context.Context, b *bench) error {
	l, err := b.lab(ctx)
	if err != nil {
		return err
	}
	c, err := l.NewCluster(ctx, "doctor")
	if err != nil {
		return err
	}
	defer c.Stop()
	s, err := newSide(ctx, l, ours, []*lab.Cluster{c})
	if err != nil {
		return err
	}
	if err := s.rollOut(ctx, b, new(usage)); err != nil {
		return err
	}
	crowded := s.dir + "-crowded"
	if err := os.CopyFS(crowded, os.DirFS(s.dir)); err != nil {
		return err
	}
	if err := addStacks(filepath.Join(crowded, "state", ".pulumi", "stacks"), c.Name+".sync", 5000); err != nil {
		return err
	}

	costs := make([]usage, 2)
	for range *samples {
		for i, dir := range []string{s.dir, crowded} {
			printed, err := costs[i].run(b.fluxfleet(ctx, dir, "doctor"))
			if err != nil {
				return err
			}
			if !strings.Contains(printed, "can be used") || !strings.Contains(printed, "is reachable") {
				return fmt.Errorf("doctor did not check the backend and the cluster:\n%s", printed)
			}
		}
	}
	costs[0].showCPU("doctor")
	costs[1].showCPU("doctor, 5,000 other stacks")
	b.result.addAtMost("doctor_stacks", costs[1].cpu.median()/costs[0].cpu.median(), 2)
	b.result.add("doctor_mb", costs[1].megabytes.median())
	return nil
}

// addStacks copies one of the fleet's stacks under other names: half into the fleet's project, and half into ten others.
func addStacks(dir, original string, count int) error {
	checkpoint, err := os.ReadFile(filepath.Join(dir, "bench", original+".json"))
	if err != nil {
		return err
	}
	for n := range count {
		project, name := "bench", fmt.Sprint("other", n)
		if n%2 == 1 {
			project = fmt.Sprint("project", n%20)
		}
		if err := os.MkdirAll(filepath.Join(dir, project), 0o700); err != nil {
			return err
		}
		renamed := strings.NewReplacer(original+"::bench::", name+"::"+project+"::", "bench/"+original, project+"/"+name).Replace(string(checkpoint))
		if err := os.WriteFile(filepath.Join(dir, project, name+".json"), []byte(renamed), 0o600); err != nil {
			return err
		}
	}
	return nil
}
