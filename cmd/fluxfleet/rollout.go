package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/statusview"
)

func (a *app) rolloutCommand() *cobra.Command {
	var request rollout.Request
	command := &cobra.Command{
		Use:   "rollout",
		Short: "Roll out the fleet file and the latest revisions, wave by wave",
		Long: `Advance an open run if one can go on, and otherwise start a newer one. A run:

  1. checks all input, reads the referenced stacks, and resolves each branch to a commit;
  2. builds that commit with each cluster's values, and stops if that would fail, or would prune a
     Namespace, CRD, PersistentVolumeClaim or Flux controller that --allow-delete does not name;
  3. for each cluster of a wave, installs or updates Flux, and writes the values and sources;
  4. waits until each cluster is healthy with that commit and those values, then soaks the wave and
     runs its gates;
  5. continues with the next wave, after an approval if it needs one, or stops if too many clusters failed.

A sync or kustomization that was removed from the file is deleted, but its workloads keep running.
The first interrupt lets the operations in progress finish, and a second one stops immediately.`,
		Example: `  fluxfleet rollout
  fluxfleet rollout --revision platform=v1.4.2
  fluxfleet rollout --sync shop
  fluxfleet rollout --select env=dev
  fluxfleet rollout --from dev`,
		Args: cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			return a.rollOut(cmd.Context(), driver, request)
		}),
	}
	requestFlags(command, &request)
	a.temporalFlag(command)
	command.Flags().BoolVar(&request.SkipChecks, "skip-checks", false, "skip the pre-checks, except the one for deletions; this is recorded")
	command.Flags().BoolVar(&request.NoWait, "no-wait", false, "exit with 3 when a soak begins, instead of waiting for it to end")
	return command
}

// rollOut advances a run until it ends or has to wait. On a terminal it asks for each approval.
func (a *app) rollOut(ctx context.Context, driver *rollout.Driver, request rollout.Request) error {
	advance := func() (*rollout.Status, error) { return driver.Rollout(ctx, request) }
	for {
		stopLiveView := a.followRun(ctx, driver)
		status, err := advance()
		stopLiveView()

		needsApproval := errors.Is(err, rollout.ErrWaiting) && status.Run.State == rollout.AwaitingApproval
		if needsApproval {
			a.showApproval(approvalOf(ctx, driver, *status.Run))
		}
		if !needsApproval || !a.isInteractive() {
			return a.printRun(status, err)
		}
		// The approver should see how the earlier waves went, with the failures that maxFailures tolerated.
		writeWaveSummary(a.stderr, a.failures.holdStatus(status))
		a.failures.print(a.stderr, "")
		if !a.confirm(ctx, "Approve wave "+status.Run.Wave+"?") {
			return a.printRun(status, err)
		}
		if err := driver.Approve(ctx, status.Run.ID, status.Run.Wave); err != nil {
			return err
		}
		advance = func() (*rollout.Status, error) { return driver.ContinueRun(ctx, status.Run.ID, request.NoWait) }
	}
}

// followRun shows the live view of the run that this command works on, once an event has named it.
func (a *app) followRun(ctx context.Context, driver *rollout.Driver) (stop func()) {
	return a.stderr.Follow(ctx, func(ctx context.Context) (*rollout.Status, error) {
		id, _ := a.ownRun.Load().(string)
		return driver.RunProgress(ctx, id)
	})
}

// printRun prints the status in which a run stopped, and returns the run's error. The table leaves the
// causes of failures to standard error.
func (a *app) printRun(status *rollout.Status, runErr error) error {
	if status == nil {
		return runErr
	}
	withoutCauses := a.failures.holdStatus(status)
	return a.printPartial(status, runErr, func(w io.Writer) { statusview.WriteStatus(w, withoutCauses) })
}
