package main

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// helmValues returns the lines of 1,000 Helm values, ten for each of 100 services.
func helmValues() string {
	var lines strings.Builder
	lines.WriteString("  helmValues:\n")
	for n := range 100 {
		fmt.Fprintf(&lines, "    service%d: {enabled: true, replicas: 2, logLevel: info, host: service%[1]d.example.com, port: 8080,\n"+
			"      image: {repository: registry.example.com/service%[1]d, tag: 1.0.%[1]d}, resources: {cpu: 100m, memory: 128Mi, storage: 1Gi}}\n", n)
	}
	return lines.String()
}

// measureValidate validates 1,000 clusters, without Helm values and with 1,000 that they share.
func measureValidate(ctx context.Context, b *bench) error {
	defaults := []string{"", helmValues()}
	dirs := make([]string, len(defaults))
	for i := range dirs {
		var err error
		dirs[i], err = os.MkdirTemp(b.dir, "validate-")
		if err != nil {
			return err
		}
		if err := writeQueuedFleet(dirs[i], "https://git.example.com/platform", 1000, "apps", defaults[i]); err != nil {
			return err
		}
	}
	costs := make([]usage, len(dirs))
	for range *samples {
		for i, dir := range dirs {
			printed, err := costs[i].run(b.fluxfleet(ctx, dir, "validate"))
			if err != nil {
				return err
			}
			if !strings.Contains(printed, "is valid: 1000 clusters") {
				return fmt.Errorf("validate printed %q", printed)
			}
		}
	}
	costs[0].showCPU("validate, 1,000 clusters")
	costs[1].showCPU("validate, 1,000 clusters, 1,000 Helm values")
	b.result.addAtMost("validate_helm_values", costs[1].cpu.median()/costs[0].cpu.median(), 3)
	return nil
}
