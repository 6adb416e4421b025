package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

func (a *app) planCommand() *cobra.Command {
	var request rollout.Request
	command := &cobra.Command{
		Use:   "plan",
		Short: "Show the waves, and what a rollout would change on each cluster",
		Long: `Build each cluster's revision as Flux would, with its values, and compare that with what
the cluster runs. Nothing is changed. The exit code is 1 if a pre-check fails.`,
		Example: "  fluxfleet plan -o markdown > comment.md",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			plan, err := driver.Plan(cmd.Context(), request)
			if plan == nil {
				return err
			}
			if errors.Is(err, rollout.ErrChecks) && a.format == "text" {
				err = failedPreChecks(plan)
			}
			return a.printPartial(plan, err, func(w io.Writer) { a.writePlan(w, plan) })
		}),
	}
	requestFlags(command, &request)
	return command
}

// writePlan writes each wave. Clusters that have the same diff are listed together.
func (a *app) writePlan(w io.Writer, plan *rollout.Plan) {
	for _, wave := range plan.Waves {
		title := fmt.Sprintf("Wave %s: %s, %d at a time", wave.Name, count(len(wave.Clusters), "cluster"), min(wave.Concurrency, len(wave.Clusters)))
		if wave.Approval {
			title += ", after approval"
		}
		if a.format == "markdown" {
			title = "## " + title
		}
		fmt.Fprintf(w, "%s\n\n", redact.Printable(title))

		// A Markdown plan is read elsewhere, as in a pull request, and so keeps the causes.
		if a.format != "markdown" {
			wave = withoutFailureCauses(wave)
		}
		for _, group := range wave.Groups() {
			a.writeDiff(w, strings.Join(group.Clusters, ", "), cmp.Or(group.Diff, "no changes"))
		}
	}
}

// withoutFailureCauses replaces each cluster's failed pre-checks by their number, since the command's
// error lists them.
func withoutFailureCauses(wave rollout.PlannedWave) rollout.PlannedWave {
	wave.Clusters = slices.Clone(wave.Clusters)
	for i, c := range wave.Clusters {
		if len(c.Failures) > 0 {
			wave.Clusters[i].Failures = []string{count(len(c.Failures), "pre-check") + " failed"}
		}
	}
	return wave
}

// failedPreChecks returns an error that lists each failed pre-check with all the clusters that have it. The
// driver's own error names only the first few, and a text plan has no other place for the causes.
func failedPreChecks(plan *rollout.Plan) error {
	clustersByFailure := map[string][]string{}
	for _, wave := range plan.Waves {
		for _, c := range wave.Clusters {
			for _, failure := range c.Failures {
				clustersByFailure[failure] = append(clustersByFailure[failure], c.Name)
			}
		}
	}
	errs := []error{rollout.ErrChecks}
	for _, failure := range slices.Sorted(maps.Keys(clustersByFailure)) {
		errs = append(errs, fmt.Errorf("cluster %s: %s", strings.Join(clustersByFailure[failure], ", "), failure))
	}
	return errors.Join(errs...)
}

func (a *app) writeDiff(w io.Writer, title, body string) {
	if a.format != "markdown" {
		fmt.Fprintf(w, "  %s\n    %s\n\n", title, strings.ReplaceAll(redact.Printable(body), "\n", "\n    "))
		return
	}
	fence := "```"
	for strings.Contains(body, fence) { // so that a value cannot end the block
		fence += "`"
	}
	fmt.Fprintf(w, "### %s\n\n%sdiff\n%s\n%[2]s\n\n", title, fence, redact.Printable(body))
}
