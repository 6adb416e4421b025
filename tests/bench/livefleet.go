package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// liveFleet is a fleet of one real cluster, on which Flux has applied the folder "apps" of a repository.
type liveFleet struct {
	bench   *bench
	dir     string
	cluster *lab.Cluster
	repo    *lab.Repository
	// kubeconfig is the path of the fleet's own copy.
	kubeconfig string
}

// newLiveFleet starts a cluster, and rolls some files out to it. The caller stops the cluster.
func newLiveFleet(ctx context.Context, b *bench, name string, files map[string]string) (*liveFleet, error) {
	l, err := b.lab(ctx)
	if err != nil {
		return nil, err
	}
	f := &liveFleet{bench: b, dir: filepath.Join(b.dir, name), kubeconfig: filepath.Join(b.dir, name, "kubeconfig")}
	if err := os.MkdirAll(filepath.Join(f.dir, "state"), 0o700); err != nil {
		return nil, err
	}
	f.repo, err = l.Git.NewRepository(ctx, name, filepath.Join(f.dir, "repo"))
	if err != nil {
		return nil, err
	}
	if _, err := f.repo.Push(ctx, files); err != nil {
		return nil, err
	}
	f.cluster, err = l.NewCluster(ctx, name)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := os.ReadFile(f.cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(f.kubeconfig, kubeconfig, 0o600); err != nil {
		return nil, err
	}

	// With this interval, Flux does not reconcile during a measurement.
	const fleet = `name: bench
backend: file://state
waves: [{name: all, timeout: 20m}]
clusters:
  one:
    kubernetes: {kubeconfig: %q}
    syncs: {apps: {git: {url: %q}, kustomizations: {all: {path: apps, prune: true, wait: false, interval: 1h, timeout: 15m}}}}
`
	if err := os.WriteFile(filepath.Join(f.dir, "fleet.yaml"), fmt.Appendf(nil, fleet, f.kubeconfig, f.repo.URL), 0o600); err != nil {
		return nil, err
	}
	_, err = runUnmeasured(b.fluxfleet(ctx, f.dir, "rollout"))
	return f, err
}

// plan measures the plan of a commit, and checks that it names a number of changed workloads and leaves nothing unchecked.
func (f *liveFleet) plan(ctx context.Context, commit string, wantChanges int, into *usage) error {
	printed, err := into.run(f.bench.fluxfleet(ctx, f.dir, "plan", "--revision", "apps="+commit, "-o", "json"))
	if err != nil {
		return err
	}
	var plan rollout.Plan
	if err := json.Unmarshal([]byte(printed), &plan); err != nil {
		return err
	}
	planned := plan.Waves[0].Clusters[0]
	if len(planned.WorkloadChanges) != wantChanges || len(planned.Notes) > 0 {
		return fmt.Errorf("the plan has %d changes, not %d, and the notes %.1000q", len(planned.WorkloadChanges), wantChanges, planned.Notes)
	}
	return nil
}
