package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// The methods of taking clusters to a commit and a value, and of waiting until they are healthy with them. All but
// ours are children.
const (
	stock   = "stock"
	careful = "careful"
	ours    = "fluxfleet"
	floor   = "floor"
)

var methods = []string{stock, careful, ours, floor}

// side is one method's fleet. It has a sync, a repository and state of its own, so that sides can share clusters.
type side struct {
	method, dir string
	repo        *lab.Repository
	clusters    []*lab.Cluster
	release     int
	commit      string
	isInstalled bool
	// waited is what the floor spent waiting for Flux.
	waited series
}

func newSide(ctx context.Context, l *lab.Lab, method string, clusters []*lab.Cluster) (s *side, err error) {
	s = &side{method: method, clusters: clusters}
	s.dir, err = os.MkdirTemp(l.Dir, method)
	if err != nil {
		return nil, err
	}
	s.repo, err = l.Git.NewRepository(ctx, filepath.Base(s.dir), filepath.Join(s.dir, "repo"))
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(s.dir, "state"), 0o700); err != nil {
		return nil, err
	}
	return s, s.change(ctx)
}

// change pushes a commit, and changes a value.
func (s *side) change(ctx context.Context) (err error) {
	s.release++
	s.commit, err = s.repo.Push(ctx, map[string]string{"apps/config.yaml": fmt.Sprintf(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\ndata:\n  all: commit-%d ${colour}\n", s.method, s.release)})
	if err != nil {
		return err
	}
	file := fmt.Sprintf("name: bench\nbackend: file://state\nwaves: [{name: all, concurrency: %d}]\ndefaults:\n  values: {colour: value-%d}\n"+
		"  syncs: {%s: {git: {url: %q}, kustomizations: {apps: {path: apps, prune: true}}}}\nclusters:\n", len(s.clusters), s.release, s.method, s.repo.URL)
	for _, c := range s.clusters {
		file += fmt.Sprintf("  %s: {kubernetes: {kubeconfig: %q}}\n", c.Name, c.Kubeconfig)
	}
	return os.WriteFile(filepath.Join(s.dir, "fleet.yaml"), []byte(file), 0o600)
}

// rollOut runs the side's process, and then makes sure that the clusters really have the commit and the value.
func (s *side) rollOut(ctx context.Context, b *bench, cost *usage) error {
	cmd := b.fluxfleet(ctx, s.dir, "rollout")
	if s.method != ours {
		cmd = b.child(ctx, s.method, s.dir, s.method, s.commit, strconv.FormatBool(s.isInstalled))
	}
	printed, err := cost.run(cmd)
	if err != nil {
		return err
	}
	s.isInstalled = true
	if s.method == floor {
		waited, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
		if err != nil {
			return err
		}
		s.waited = append(s.waited, waited)
	}
	return s.verify(ctx)
}

func (s *side) verify(ctx context.Context) error {
	want := fmt.Sprintf("commit-%d value-%[1]d", s.release)
	for _, c := range s.clusters {
		got, err := runUnmeasured(exec.CommandContext(ctx, "kubectl", "--kubeconfig", c.Kubeconfig, "get", "configmap", s.method, "-o", "jsonpath={.data.all}"))
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%s left %s with %q, not %q", s.method, c.Name, got, want)
		}
	}
	return nil
}
