package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// commitsBehind is how far the cluster is behind the branch when the cache is cold.
const commitsBehind = 100

// gitFleet is one cluster that syncs from the large repository, and a shallow clone of that to compare with.
type gitFleet struct {
	bench *bench
	repo  *largeRepository
	dir   string
	// cache is the cache directory of the next command.
	cache   string
	version int
}

// transfer is what the runs of one program cost, with the bytes that the Git server counted.
type transfer struct {
	usage
	kilobytes series
}

func (t *transfer) show(name string) {
	t.kilobytes.showIn("KB", name)
	t.cpu.show(name + ": CPU")
}

// measureGit measures what commands download from a repository of 20,000 commits and 150 MB.
func measureGit(ctx context.Context, b *bench) error {
	l, err := b.lab(ctx)
	if err != nil {
		return err
	}
	c, err := l.NewCluster(ctx, "git")
	if err != nil {
		return err
	}
	defer c.Stop()
	repo, err := newLargeRepository(ctx, l)
	if err != nil {
		return err
	}
	defer repo.Close()
	f := &gitFleet{bench: b, repo: repo, dir: filepath.Join(b.dir, "git-fleet")}
	if err := f.install(ctx, c); err != nil {
		return err
	}
	if err := f.measureCold(ctx); err != nil {
		return err
	}
	return f.measureWarm(ctx)
}

// install rolls out a commit near the end of the history, for which Flux clones all of it.
func (f *gitFleet) install(ctx context.Context, c *lab.Cluster) error {
	if err := os.MkdirAll(filepath.Join(f.dir, "state"), 0o700); err != nil {
		return err
	}
	file := fmt.Sprintf("name: large\nbackend: file://state\nclusters:\n  one:\n    kubernetes: {kubeconfig: %q}\n"+
		"    syncs: {large: {git: {url: %q}, timeout: 10m, kustomizations: {apps: {path: apps}}}}\n", c.Kubeconfig, f.repo.url)
	if err := os.WriteFile(filepath.Join(f.dir, "fleet.yaml"), []byte(file), 0o600); err != nil {
		return err
	}
	if err := f.repo.addHistory(ctx, largeCommits-commitsBehind-1); err != nil {
		return err
	}
	if err := f.changeOneLine(ctx); err != nil {
		return err
	}
	f.cache = filepath.Join(f.dir, "cache")
	return f.run(ctx, new(transfer), "", "rollout")
}

func (f *gitFleet) changeOneLine(ctx context.Context) error {
	f.version++
	return f.repo.commit(ctx, "apps/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: large, namespace: default}\ndata:\n  line: "+f.line()+"\n")
}

func (f *gitFleet) line() string { return fmt.Sprint("version-", f.version) }

// run runs a command of fluxfleet, and checks that it prints some text.
func (f *gitFleet) run(ctx context.Context, cost *transfer, want string, args ...string) error {
	cmd := f.bench.fluxfleet(ctx, f.dir, args...)
	cmd.Env = append(os.Environ(), scratch.CacheVariable+"="+f.cache, scratch.KeyVariable+"=only-for-the-benchmark")
	before := f.repo.otherBytes.Load()
	printed, err := cost.run(cmd)
	cost.kilobytes = append(cost.kilobytes, float64(f.repo.otherBytes.Load()-before)/1e3)
	if err == nil && !strings.Contains(printed, want) {
		return fmt.Errorf("%s did not print %q:\n%s", cmd, want, printed)
	}
	return err
}

// git runs git while nothing else uses the server.
func (f *gitFleet) git(ctx context.Context, cost *transfer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = f.dir
	before := f.repo.otherBytes.Load() + f.repo.sideBandBytes.Load()
	_, err := cost.run(cmd)
	cost.kilobytes = append(cost.kilobytes, float64(f.repo.otherBytes.Load()+f.repo.sideBandBytes.Load()-before)/1e3)
	return err
}

// measureCold compares a plan with an empty cache with a shallow clone of the running commit and a fetch of the newer ones.
func (f *gitFleet) measureCold(ctx context.Context) error {
	var clone, fetch, plan, status transfer
	if err := f.git(ctx, &clone, "clone", "--quiet", "--depth=1", f.repo.url, "clone"); err != nil {
		return err
	}
	if err := f.repo.addHistory(ctx, commitsBehind-1); err != nil {
		return err
	}
	if err := f.changeOneLine(ctx); err != nil {
		return err
	}
	if err := f.git(ctx, &fetch, "-C", "clone", "fetch", "--quiet"); err != nil {
		return err
	}
	for sample := range *samples {
		f.cache = filepath.Join(f.dir, fmt.Sprint("cold-status-", sample))
		if err := f.run(ctx, &status, fmt.Sprint(commitsBehind, " behind main"), "status"); err != nil {
			return err
		}
		f.cache = filepath.Join(f.dir, fmt.Sprint("cold-plan-", sample))
		if err := f.run(ctx, &plan, f.line(), "plan"); err != nil {
			return err
		}
	}
	clone.show("git, cold: git clone --depth 1")
	fetch.show(fmt.Sprintf("git, cold: git fetch of %d commits", commitsBehind))
	plan.show("git, cold: plan")
	status.show("git, cold: status")
	ours := max(plan.kilobytes.median(), status.kilobytes.median())
	f.bench.result.add("git_cold_mb", ours/1e3)
	f.bench.result.addAtMost("git_cold_vs_shallow", ours/(clone.kilobytes.median()+fetch.kilobytes.median()), 1)
	f.bench.result.add("git_cold_cpu", plan.cpu.median())
	return nil
}

// nestedSource makes the large repository a nested source of itself.
const nestedSource = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: tenant, namespace: default}
spec: {interval: 1h, url: %q, ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: tenant, namespace: default}
spec: {interval: 1h, path: tenant, prune: true, sourceRef: {kind: GitRepository, name: tenant}}
`

// measureWarm pushes a one-line change before each command. Those that write run once, since Flux then clones everything.
func (f *gitFleet) measureWarm(ctx context.Context) error {
	var fetch, plan, status, rollout, rollback, nested transfer
	afterChange := func(cost *transfer, want func() string, args ...string) error {
		if err := f.changeOneLine(ctx); err != nil {
			return err
		}
		if err := f.git(ctx, &fetch, "-C", "clone", "fetch", "--quiet"); err != nil {
			return err
		}
		return f.run(ctx, cost, want(), args...)
	}
	behind := func() string { return fmt.Sprint(f.repo.commits-largeCommits+commitsBehind, " behind main") }
	healthy := func() string { return "✓ healthy" }
	for range *samples {
		if err := afterChange(&plan, f.line, "plan"); err != nil {
			return err
		}
		if err := afterChange(&status, behind, "status"); err != nil {
			return err
		}
	}
	before := f.repo.sideBandBytes.Load()
	if err := afterChange(&rollout, healthy, "rollout"); err != nil {
		return err
	}
	byFlux := float64(f.repo.sideBandBytes.Load()-before) / 1e6
	if err := afterChange(&rollback, healthy, "rollback"); err != nil {
		return err
	}
	if err := f.repo.commit(ctx, "apps/tenant.yaml", fmt.Sprintf(nestedSource, f.repo.url)); err != nil {
		return err
	}
	if err := f.repo.commit(ctx, "tenant/config.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: from-nested, namespace: default}}\n"); err != nil {
		return err
	}
	if err := f.run(ctx, &nested, "from-nested", "plan"); err != nil {
		return err
	}

	fetch.show("git, warm: git fetch")
	plan.show("git, warm: plan")
	nested.show("git, warm: plan with a nested source")
	status.show("git, warm: status")
	rollout.show("git, warm: rollout")
	rollback.show("git, warm: rollback")
	all := slices.Concat(plan.kilobytes, nested.kilobytes, status.kilobytes, rollout.kilobytes, rollback.kilobytes)
	f.bench.result.addAtMost("git_warm_kb", slices.Max(all), 1000)
	f.bench.result.add("git_fetch_kb", fetch.kilobytes.median())
	f.bench.result.add("git_warm_cpu", plan.cpu.median())
	f.bench.result.add("git_flux_mb", byFlux)
	return nil
}
