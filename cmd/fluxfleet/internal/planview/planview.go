// Package planview writes a plan for people: as text for a terminal or a log, and as Markdown for a pull request.
package planview

import (
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// maxClusterNames is how many clusters a line of the summary names. For more, it gives the number of the rest.
const maxClusterNames = 5

// headline returns the first sentences of a plan.
func headline(s change.Summary) string {
	if s.ChangedClusters == 0 && s.Created+s.Updated+s.Deleted+s.Recreated == 0 {
		return fmt.Sprintf("Nothing changes on %s.", plural.Count(s.Clusters, "cluster"))
	}
	text := fmt.Sprintf("%d of %s to update. Objects: %d added, %d changed, %d deleted", s.ChangedClusters, plural.Count(s.Clusters, "cluster"), s.Created, s.Updated, s.Deleted)
	if s.Recreated > 0 {
		text += fmt.Sprintf(", %d deleted and created again", s.Recreated)
	}
	return text + "."
}

// section is one list in the summary.
type section struct {
	title string
	lines []string
}

// sections returns the summary's lists that are not empty, except for the failures.
func sections(s change.Summary) []section {
	return slices.DeleteFunc([]section{
		{change.DataWarning, itemLines("- ", s.DataDeletions, s.Clusters)},
		{"Charts", itemLines("", s.Charts, s.Clusters)},
		{"Images", itemLines("", s.Images, s.Clusters)},
		{"Notes", itemLines("# ", s.Notes, s.Clusters)},
	}, func(one section) bool { return len(one.lines) == 0 })
}

// itemLines names an item's clusters, unless it applies to all of them.
func itemLines(prefix string, items []change.Item, allClusters int) []string {
	var lines []string
	for _, item := range items {
		line := prefix + redact.PrintableLine(item.Text)
		if len(item.Clusters) < allClusters {
			line += " [" + clusterNames(item.Clusters) + "]"
		}
		lines = append(lines, line)
	}
	return lines
}

func clusterNames(names []string) string { return plural.List(names, maxClusterNames) }

func waveTitle(wave rollout.PlannedWave) string {
	title := fmt.Sprintf("Wave %s: %s, %d at a time", wave.Name, plural.Count(len(wave.Clusters), "cluster"), min(wave.Concurrency, len(wave.Clusters)))
	if wave.Approval {
		title += ", after approval"
	}
	return redact.PrintableLine(title)
}

// groupsOf groups a wave's clusters by their diffs. The notes and the causes of failures are left out, since each
// is listed once for the whole plan.
func groupsOf(wave rollout.PlannedWave) []rollout.Group {
	wave.Clusters = slices.Clone(wave.Clusters)
	for i, c := range wave.Clusters {
		wave.Clusters[i].Notes = nil
		if len(c.Failures) > 0 {
			wave.Clusters[i].Failures = []string{plural.Count(len(c.Failures), "pre-check") + " failed"}
		}
		wave.Clusters[i].Resources = printable(c.Resources)
		wave.Clusters[i].Workloads = printable(c.Workloads)
	}
	return wave.Groups()
}

func printable(lines []string) []string {
	var all []string
	for _, line := range lines {
		all = append(all, redact.PrintableLine(line))
	}
	return all
}

// runSections returns what concerns the run as a whole, if there is anything.
func runSections(plan *rollout.Plan) []section {
	var lines []string
	if plan.Run != "" {
		lines = append(lines, "# this is the plan of run "+plan.Run+", which is open; later changes wait for the next run")
	}
	for _, note := range plan.Notes {
		lines = append(lines, "# "+redact.PrintableLine(note))
	}
	if len(lines) == 0 {
		return nil
	}
	return []section{{title: "The run", lines: lines}}
}
