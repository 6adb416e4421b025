package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/benchsupport"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// plannedFleet is a fleet whose clusters do not exist, and that the real command can still plan. They are on a task queue, so
// `fluxfleet plan` builds each one's manifests, and compares them with those of the last rollout instead of the live objects. That
// rollout was made on fakes. The figures therefore leave out every request to a cluster, and the comparison with the answers.
type plannedFleet struct {
	dir      string
	clusters int
	cost     usage
}

// newPlannedFleet writes a fleet file, and rolls it out. Each cluster has a value of its own, and applies the folder at path.
func newPlannedFleet(ctx context.Context, b *bench, repo *lab.Repository, clusters int, path string) (*plannedFleet, error) {
	dir, err := os.MkdirTemp(b.dir, "fleet-")
	if err != nil {
		return nil, err
	}
	if err := writeQueuedFleet(dir, repo.URL, clusters, path, ""); err != nil {
		return nil, err
	}
	rollOut := b.child(ctx, "roll-out-on-fakes", filepath.Join(dir, "fleet.yaml"))
	rollOut.Path, err = b.selfAsSameBuild(ctx)
	if err != nil {
		return nil, err
	}
	_, err = runUnmeasured(rollOut)
	return &plannedFleet{dir: dir, clusters: clusters}, err
}

// selfAsSameBuild returns a copy of this program with the command's buildinfo.ID, which for a development build is its version and
// its file's time. The command would otherwise take every plan for the first after an upgrade, and render each cluster once more.
func (b *bench) selfAsSameBuild(ctx context.Context) (string, error) {
	path := filepath.Join(b.dir, "bench")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	command, err := os.Stat(b.commandPath())
	if err != nil {
		return "", err
	}
	if _, err := runUnmeasured(exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/fluxfleet/fluxfleet/tests/bench")); err != nil {
		return "", err
	}
	return path, os.Chtimes(path, command.ModTime(), command.ModTime())
}

// writeQueuedFleet writes the fleet file of a plannedFleet. moreDefaults are lines for every cluster.
func writeQueuedFleet(dir, url string, clusters int, path, moreDefaults string) error {
	var file strings.Builder
	fmt.Fprintf(&file, "name: bench\nwaves: [{name: all, concurrency: 50}]\ndefaults:\n  taskQueue: elsewhere\n  flux: {install: false}\n"+
		"  values: {domain: example.com}\n  syncs: {app: {git: {url: %q}, kustomizations: {apps: {path: %q, prune: true}}}}\n%sclusters:\n", url, path, moreDefaults)
	for n := range clusters {
		fmt.Fprintf(&file, "  c%d: {kubernetes: {context: c%[1]d}, values: {site: site-%[1]d}}\n", n)
	}
	return os.WriteFile(filepath.Join(dir, "fleet.yaml"), []byte(file.String()), 0o600)
}

// rollOutOnFakes rolls out the fleet file that is its argument.
func rollOutOnFakes(ctx context.Context, args []string) error {
	return simulation{file: strings.Join(args, " "), fakes: benchsupport.NewFakes()}.rollOut(ctx)
}

// plan measures the command, and checks that its output names the last cluster, and has each of some texts.
func (f *plannedFleet) plan(ctx context.Context, b *bench, texts ...string) error {
	printed, err := f.cost.run(b.fluxfleet(ctx, f.dir, "plan"))
	if err != nil {
		return err
	}
	for _, text := range append(texts, fmt.Sprint(f.clusters, " clusters")) {
		if !strings.Contains(printed, text) {
			return fmt.Errorf("the plan lacks %q:\n%.4000s", text, printed)
		}
	}
	return nil
}

func (u *usage) showCPU(name string) {
	u.cpu.show(fmt.Sprintf("CPU of %s, in %.0f MB", name, u.megabytes.median()))
}

// withRepository serves an empty repository while a function uses it.
func withRepository(ctx context.Context, b *bench, use func(*lab.Repository) error) error {
	dir, err := os.MkdirTemp(b.dir, "git-")
	if err != nil {
		return err
	}
	git, stop, err := lab.StartGit(dir)
	if err != nil {
		return err
	}
	defer stop()
	repo, err := git.NewRepository(ctx, "repo", filepath.Join(dir, "repo"))
	if err != nil {
		return err
	}
	return use(repo)
}

// application returns a Deployment, a Service and a ConfigMap.
func application(name, version, host string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default, labels: {app: %[1]s}}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: main
          image: registry.example.com/%[1]s:%[2]s
          ports: [{name: http, containerPort: 8080}]
          envFrom: [{configMapRef: {name: %[1]s}}]
          readinessProbe: {httpGet: {path: /ready, port: http}}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {app: %[1]s}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: %[1]s, namespace: default}
data: {LOG_LEVEL: info, HOST: "%[3]s"}
`, name, version, host)
}

// applications returns a file for each of some applications, in a folder. The first three use the cluster's values.
func applications(dir string, count int, firstVersion string) map[string]string {
	files := map[string]string{}
	for n := range count {
		name, version, host := fmt.Sprint("app", n), "1.0.0", "example.com"
		if n == 0 {
			version = firstVersion
		}
		if n < 3 {
			host = "${site}.${domain}"
		}
		files[dir+"/"+name+".yaml"] = application(name, version, host)
	}
	return files
}

// measureManyClusters plans a new image among 300 objects, for 10 clusters and for 1,000.
func measureManyClusters(ctx context.Context, b *bench) error {
	return withRepository(ctx, b, func(repo *lab.Repository) error {
		if _, err := repo.Push(ctx, applications("apps", 100, "1.0.0")); err != nil {
			return err
		}
		few, err := newPlannedFleet(ctx, b, repo, 10, "apps")
		if err != nil {
			return err
		}
		many, err := newPlannedFleet(ctx, b, repo, 1000, "apps")
		if err != nil {
			return err
		}
		if err := planNewImage(ctx, b, repo, applications("apps", 100, "1.1.0"), few, many); err != nil {
			return err
		}
		few.cost.showCPU("plan, 300 objects, 10 clusters")
		many.cost.showCPU("plan, 300 objects, 1,000 clusters")
		b.result.add("plan_1000_cpu_s", many.cost.cpu.median())
		b.result.addAtMost("plan_clusters_growth", many.cost.cpu.median()/few.cost.cpu.median(), 10)
		return nil
	})
}

// planNewImage pushes files in which the first application has version 1.1.0, and plans the fleets by turns.
func planNewImage(ctx context.Context, b *bench, repo *lab.Repository, files map[string]string, fleets ...*plannedFleet) error {
	if _, err := repo.Push(ctx, files); err != nil {
		return err
	}
	for range *samples {
		for _, f := range fleets {
			if err := f.plan(ctx, b, "Deployment default/app0", "1.0.0", "1.1.0"); err != nil {
				return err
			}
		}
	}
	return nil
}

// overlay is one cluster's folder. It patches one object of the base.
const overlay = `resources: [../../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app1, namespace: default}
      spec: {replicas: %d}
`

// measureFolders plans a new image in a base of 15 objects, for 100 clusters that share an overlay, and for 100 that each have one.
// It also plans 100 whose overlays annotate every object, and so cannot share the build of the base.
func measureFolders(ctx context.Context, b *bench) error {
	const clusters, count = 100, 5
	files := applications("base", count, "1.0.0")
	files["base/kustomization.yaml"] = "resources:\n"
	for n := range count {
		files["base/kustomization.yaml"] += fmt.Sprintf("  - app%d.yaml\n", n)
	}
	for n := range clusters {
		files[fmt.Sprintf("clusters/c%d/kustomization.yaml", n)] = fmt.Sprintf(overlay, n+3)
		files[fmt.Sprintf("annotated/c%d/kustomization.yaml", n)] = fmt.Sprintf(overlay+"commonAnnotations: {cluster: c%d}\n", n+3, n)
	}
	return withRepository(ctx, b, func(repo *lab.Repository) error {
		if _, err := repo.Push(ctx, files); err != nil {
			return err
		}
		shared, err := newPlannedFleet(ctx, b, repo, clusters, "clusters/c0")
		if err != nil {
			return err
		}
		own, err := newPlannedFleet(ctx, b, repo, clusters, "clusters/${cluster_name}")
		if err != nil {
			return err
		}
		annotated, err := newPlannedFleet(ctx, b, repo, clusters, "annotated/${cluster_name}")
		if err != nil {
			return err
		}
		if err := planNewImage(ctx, b, repo, applications("base", count, "1.1.0"), shared, own, annotated); err != nil {
			return err
		}
		shared.cost.showCPU("plan, 100 clusters, one shared folder")
		own.cost.showCPU("plan, 100 clusters, a folder each")
		annotated.cost.showCPU("plan, 100 clusters, a folder each, built whole")
		b.result.addAtMost("plan_folders", own.cost.cpu.median()/shared.cost.cpu.median(), 3)
		b.result.addAtMost("plan_folders_built_whole", annotated.cost.cpu.median()/shared.cost.cpu.median(), 3)
		return nil
	})
}
