package main

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

const (
	plannedReleases = 70
	// objectsPerChart is what the chart renders, with its subchart.
	objectsPerChart = 15
)

//go:embed all:chart
var chartFiles embed.FS

const repositoryTemplate = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: default}
spec: {interval: 1h, url: %q}
`

// releaseTemplate takes the name of the release and its chart, and an image's tag.
const releaseTemplate = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: default}
spec:
  interval: 1h
  chart: {spec: {chart: %[1]s, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
  values: {image: {repository: shop/%[1]s, tag: %[2]s}}
`

func releaseName(n int) string { return fmt.Sprint("service-", n) }

// measureReleases compares the plan of installed releases, of which one changes, with `helm template` on each. Every
// release has a chart of its own. Both sides have the charts on disk, and only the plan reads Git and the cluster.
func measureReleases(ctx context.Context, b *bench) error {
	charts, err := publishCharts(ctx, b)
	if err != nil {
		return err
	}
	files := map[string]string{"apps/charts.yaml": fmt.Sprintf(repositoryTemplate, charts.URL)}
	for n := range plannedReleases {
		files["apps/"+releaseName(n)+".yaml"] = fmt.Sprintf(releaseTemplate, releaseName(n), "v1")
	}
	f, err := newLiveFleet(ctx, b, "releases", files)
	if err != nil {
		return err
	}
	defer f.cluster.Stop()
	commit, err := f.repo.Push(ctx, map[string]string{"apps/" + releaseName(0) + ".yaml": fmt.Sprintf(releaseTemplate, releaseName(0), "v2")})
	if err != nil {
		return err
	}

	const changes = 4 // the HelmRelease, two Deployments and a CronJob
	var ours usage
	var helm series
	for range *samples {
		if err := f.plan(ctx, commit, changes, &ours); err != nil {
			return err
		}
		if err := helm.time(func() error { return templateEach(ctx, charts) }); err != nil {
			return err
		}
	}
	title := fmt.Sprintf("%d Helm releases, one changed: ", plannedReleases)
	ours.wall.show(title + "plan")
	ours.cpu.show(title + "plan, CPU")
	helm.show(title + "helm template on each")
	b.result.addAtLeast("plan_helm", helm.median()/ours.wall.median(), 5)
	return nil
}

// publishCharts makes a repository with a copy of the chart under each release's name.
func publishCharts(ctx context.Context, b *bench) (*lab.ChartRepository, error) {
	l, err := b.lab(ctx)
	if err != nil {
		return nil, err
	}
	charts, err := l.NewChartRepository("releases")
	if err != nil {
		return nil, err
	}
	description, err := fs.ReadFile(chartFiles, "chart/Chart.yaml")
	if err != nil {
		return nil, err
	}
	pack := exec.CommandContext(ctx, "helm", "package", "--destination", charts.Dir)
	for n := range plannedReleases {
		dir := filepath.Join(b.dir, "charts", releaseName(n))
		if err := os.CopyFS(dir, chartFiles); err != nil {
			return nil, err
		}
		renamed := strings.Replace(string(description), "name: service", "name: "+releaseName(n), 1)
		if err := os.WriteFile(filepath.Join(dir, "chart", "Chart.yaml"), []byte(renamed), 0o600); err != nil {
			return nil, err
		}
		pack.Args = append(pack.Args, filepath.Join(dir, "chart"))
	}
	if _, err := runUnmeasured(pack); err != nil {
		return nil, err
	}
	_, err = runUnmeasured(exec.CommandContext(ctx, "helm", "repo", "index", charts.Dir))
	return charts, err
}

// templateEach renders one release after the other.
func templateEach(ctx context.Context, charts *lab.ChartRepository) error {
	for n := range plannedReleases {
		name := releaseName(n)
		archive := filepath.Join(charts.Dir, name+"-1.0.0.tgz")
		printed, err := runUnmeasured(exec.CommandContext(ctx, "helm", "template", name, archive, "--set", "image.tag=v2,image.repository=shop/"+name))
		if err != nil {
			return err
		}
		if objects := strings.Count(printed, "\nkind: "); objects != objectsPerChart {
			return fmt.Errorf("helm template rendered %d objects, not %d", objects, objectsPerChart)
		}
	}
	return nil
}
