package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// plannedApps times objectsPerApp is the number of objects in the plan.
	plannedApps   = 750
	objectsPerApp = 4
	apiLatency    = 40 * time.Millisecond
)

// appTemplate has no replicas, so that the lab runs no pods.
const appTemplate = `apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME, namespace: default, labels: {app: NAME, release: RELEASE}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, namespace: default, labels: {app: NAME, release: RELEASE}}
data: {LOG_LEVEL: info, UPSTREAM: "http://NAME.default.svc:8080"}
---
apiVersion: v1
kind: Service
metadata: {name: NAME, namespace: default, labels: {app: NAME, release: RELEASE}}
spec:
  selector: {app: NAME}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME, namespace: default, labels: {app: NAME, release: RELEASE}}
spec:
  replicas: 0
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      serviceAccountName: NAME
      containers:
        - name: main
          image: example.com/NAME:1.0.0
          ports: [{name: http, containerPort: 8080}]
          envFrom: [{configMapRef: {name: NAME}}]
          readinessProbe: {httpGet: {path: /ready, port: http}}
          resources: {requests: {cpu: 100m, memory: 64Mi}}
`

// appFiles returns a file for each app, all in one folder. Each object has the release as a label.
func appFiles(release string) map[string]string {
	files := map[string]string{}
	for n := range plannedApps {
		name := fmt.Sprint("app-", n)
		files["apps/"+name+".yaml"] = strings.NewReplacer("NAME", name, "RELEASE", release).Replace(appTemplate)
	}
	return files
}

// objectsRow is the measurement of one commit.
type objectsRow struct {
	key, title string
	files      map[string]string
	changes    int
	target     float64

	commit                       string
	ours, kubectl                usage
	ourRequests, kubectlRequests series
}

// measureObjects compares `plan` with `kubectl diff` on a distant cluster. The plan also fetches and builds the commit,
// and kubectl reads the files of a working copy.
func measureObjects(ctx context.Context, b *bench) error {
	f, err := newLiveFleet(ctx, b, "objects", appFiles("first"))
	if err != nil {
		return err
	}
	defer f.cluster.Stop()
	proxy, err := makeDistant(f.kubeconfig, apiLatency)
	if err != nil {
		return err
	}
	defer proxy.Close()

	oneChanged := appFiles("first")
	oneChanged["apps/app-0.yaml"] = strings.Replace(oneChanged["apps/app-0.yaml"], ":1.0.0", ":1.0.1", 1)
	rows := []*objectsRow{
		{key: "plan_one_changed", title: "one changed", files: oneChanged, changes: 1, target: 5},
		{key: "plan_all_changed", title: "all changed", files: appFiles("second"), changes: plannedApps * objectsPerApp, target: 1},
	}
	for _, row := range rows {
		row.commit, err = f.repo.Push(ctx, row.files)
		if err != nil {
			return err
		}
		for range *samples {
			if err := proxy.count(&row.ourRequests, func() error { return f.plan(ctx, row.commit, row.changes, &row.ours) }); err != nil {
				return err
			}
			if err := proxy.count(&row.kubectlRequests, func() error { return kubectlDiff(ctx, f, row.changes, &row.kubectl) }); err != nil {
				return err
			}
		}
		row.report(&b.result)
	}
	return nil
}

func (row *objectsRow) report(result *figures) {
	title := fmt.Sprintf("%d objects, %s: ", plannedApps*objectsPerApp, row.title)
	row.ours.wall.show(title + "plan")
	row.ours.cpu.show(title + "plan, CPU")
	row.ours.megabytes.showIn("MB", title+"plan, memory")
	row.ourRequests.showIn("", title+"plan, requests")
	row.kubectl.wall.show(title + "kubectl diff")
	row.kubectlRequests.showIn("", title+"kubectl diff, requests")
	result.addAtLeast(row.key, row.kubectl.wall.median()/row.ours.wall.median(), row.target)
	result.add(row.key+"_requests", row.ourRequests.median())
}

// kubectlDiff measures the diff of the working copy, and checks that it names a number of objects.
func kubectlDiff(ctx context.Context, f *liveFleet, wantChanges int, into *usage) error {
	diff := exec.CommandContext(ctx, "kubectl", "diff", "--server-side", "--force-conflicts", "--concurrency", "16",
		"--kubeconfig", f.kubeconfig, "--cache-dir", filepath.Join(f.dir, "kubectl"), "--filename", filepath.Join(f.repo.Dir, "apps"))
	diff.Env = append(os.Environ(), "KUBECTL_EXTERNAL_DIFF=")
	printed, err := into.run(diff)
	const foundDifferences = 1
	if exit, hasExited := errors.AsType[*exec.ExitError](err); err != nil && (!hasExited || exit.ExitCode() != foundDifferences) {
		return err
	}
	if changes := strings.Count(printed, "\n+++ "); changes != wantChanges {
		return fmt.Errorf("kubectl diff found %d changes, not %d", changes, wantChanges)
	}
	return nil
}
