package planview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// planOf returns a plan with one wave, and a cluster for each list of changes.
func planOf(diffs ...[]change.Object) *rollout.Plan {
	wave := rollout.PlannedWave{Name: "all", Concurrency: 2}
	var clusters []change.Cluster
	for i, objects := range diffs {
		name := fmt.Sprint("c", i)
		wave.Clusters = append(wave.Clusters, rollout.PlannedCluster{Name: name, Workloads: change.Lines(objects)})
		clusters = append(clusters, change.Cluster{Name: name, GetsNewRelease: len(objects) > 0, Objects: objects, Notes: []string{"unchecked: something"}})
	}
	return &rollout.Plan{Summary: change.Summarize(clusters), Waves: []rollout.PlannedWave{wave}}
}

var (
	web = change.Object{
		Action: change.Update, Kind: "Deployment", Namespace: "shop", Name: "web", HelmRelease: "shop/web",
		Fields: []change.Field{{Path: "image", Before: `"web:1"`, After: `"web:2"`}}, Images: []change.Version{{Name: "web", From: "1", To: "2"}},
	}
	release = change.Object{Action: change.Update, Kind: "HelmRelease", Namespace: "shop", Name: "web", Chart: &change.Version{Name: "web", From: "1.0.0", To: "2.0.0"}}
	noise   = change.Object{Action: change.Update, Kind: "Service", Name: "web", HelmRelease: "shop/web", Fields: []change.Field{{Path: "label", Noise: change.ChartLabel}}}
	claim   = change.Object{Action: change.Delete, Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data", DeletesData: true}
)

func TestTheSummaryComesFirst(t *testing.T) {
	var out strings.Builder
	Text{Out: &out}.Plan(planOf([]change.Object{release, web, noise}, []change.Object{release, web, noise, claim}, nil))
	summary, waves, _ := strings.Cut(out.String(), "Wave all")
	assert.Equal(t, `2 of 3 clusters to update. Objects: 0 added, 2 changed, 1 deleted.

DELETES DATA:
  - PersistentVolumeClaim shop/data [c1]

Charts:
  web 1.0.0 -> 2.0.0 [c0, c1]

Images:
  web 1 -> 2 [c0, c1]

Notes:
  # unchecked: something

`, summary)
	assert.Contains(t, waves, "    - PersistentVolumeClaim shop/data: DELETES DATA\n\n  c2\n    no changes\n")
}

func TestOnlyATerminalGetsColour(t *testing.T) {
	hostile := change.Object{Action: change.Create, Kind: "ConfigMap", Name: "a\x1b[2J\n- Namespace shop"}
	var plain, coloured strings.Builder
	Text{Out: &plain}.Plan(planOf([]change.Object{hostile, claim}))
	Text{Out: &coloured, Color: true}.Plan(planOf([]change.Object{hostile, claim}))
	assert.NotContains(t, plain.String(), "\x1b")
	assert.Contains(t, coloured.String(), green+"+ ConfigMap a [2J - Namespace shop"+reset)
	assert.Contains(t, coloured.String(), bold+red+"- PersistentVolumeClaim shop/data: DELETES DATA"+reset)
}

func TestMarkdownFoldsEachDiff(t *testing.T) {
	fenced := change.Object{Action: change.Update, Kind: "ConfigMap", Name: "a", Fields: []change.Field{{Path: "a", Diff: []string{" ````", "+</details>"}}}}
	text := Markdown(planOf([]change.Object{fenced, claim}))
	assert.Contains(t, text, "> [!CAUTION]")
	assert.Contains(t, text, "<details><summary>c0</summary>\n\n`````diff\n~ ConfigMap a\n")
	assert.True(t, strings.HasSuffix(text, "\n`````\n\n</details>\n\n"), text)
}

func TestMarkdownFitsACommentAndSaysWhatItLeftOut(t *testing.T) {
	large := func(objects int, value string) []change.Object {
		var all []change.Object
		for i := range objects {
			all = append(all, change.Object{Action: change.Update, Kind: "ConfigMap", Name: fmt.Sprint("m", i), Fields: []change.Field{{Path: "a", After: value}}})
		}
		return append(all, change.Object{Action: change.Delete, Kind: "Service", Name: "last"})
	}
	var manyClusters [][]change.Object
	for i := range 2000 {
		manyClusters = append(manyClusters, large(3, fmt.Sprint(i)))
	}
	for name, c := range map[string]struct {
		plan *rollout.Plan
		want []string
	}{
		"one huge value": {planOf(large(1, strings.Repeat("é", 70_000)), large(2, "1")), []string{"~ ConfigMap m0\n…\n", "leaves out 1 line.", "a: (none) -> 1"}},
		"many details":   {planOf(large(1000, strings.Repeat("x", 200))), []string{"~ ConfigMap m999", " lines."}},
		"many objects":   {planOf(large(20_000, "1")), []string{"~ ConfigMap m0\n", " lines."}},
		"many clusters":  {planOf(manyClusters...), []string{"the whole diff of the last "}},
	} {
		text := Markdown(c.plan)
		require.LessOrEqual(t, len(text), MaxMarkdownLength, name)
		assert.Equal(t, strings.Count(text, "<details>"), strings.Count(text, "- Service last\n```\n\n</details>"), name)
		for _, want := range c.want {
			assert.True(t, strings.Contains(text, want), "%s: no %q", name, want)
		}
	}
}

func TestMarkdownKeepsTheDeletionsOfDataBeforeAnyDiff(t *testing.T) {
	var diffs [][]change.Object
	for i := range 300 {
		lost := claim
		lost.Name = fmt.Sprint("data-", i)
		diffs = append(diffs, []change.Object{lost, web})
	}
	summary, _, _ := strings.Cut(Markdown(planOf(diffs...)), "### ")
	assert.Equal(t, 300, strings.Count(summary, "- PersistentVolumeClaim"))
}
