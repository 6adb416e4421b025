package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/statusview"
)

// statusReport is the JSON of the command status.
type statusReport struct {
	*rollout.Status
	Positions *rollout.Positions  `json:"positions,omitempty"`
	Approvals []*rollout.Approval `json:"approvals,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the open runs and which commit each wave has, and check each cluster's current health",
		Example: `  fluxfleet status -o json | jq -r '.clusters[] | select(.state != "healthy") | .name'`,
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			driver, err := driver.Discover(cmd.Context())
			if err != nil {
				return a.printRecorded(cmd.Context(), driver, err)
			}
			status, err := driver.Status(cmd.Context())
			if status == nil {
				return err
			}
			// Status has read the same fleet and record, so an error from these only leaves their part out.
			report := statusReport{Status: status}
			report.Positions, _ = driver.Syncs(cmd.Context())
			for _, run := range status.Runs {
				if approval := approvalOf(cmd.Context(), driver, run); approval != nil {
					report.Approvals = append(report.Approvals, approval)
				}
			}
			return a.printPartial(report, cmp.Or(err, cmd.Context().Err()), func(w io.Writer) {
				statusview.WriteStatus(w, status)
				statusview.WriteCause(w, status.Run)
				statusview.WritePositions(w, report.Positions, time.Now())
				statusview.WritePins(w, status.Clusters)
				for _, approval := range report.Approvals {
					statusview.WriteApproval(w, approval, time.Now())
				}
			})
		}),
	}
}

// printRecorded prints the runs, freezes and clusters of the run record, which someone who handles an incident needs even
// though the lists under clustersFrom cannot be used. It returns listsErr.
func (a *app) printRecorded(ctx context.Context, driver *rollout.Driver, listsErr error) error {
	status, err := driver.Progress(ctx)
	if err != nil || status.Run == nil && len(status.Freezes) == 0 {
		return listsErr
	}
	fmt.Fprintln(a.stderr, "This is what the run record says. No cluster's health was checked.")
	return a.printPartial(statusReport{Status: status}, listsErr, func(w io.Writer) { statusview.WriteStatus(w, status) })
}
