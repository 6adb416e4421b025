package main

import (
	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (a *app) rollbackCommand() *cobra.Command {
	var request rollout.RollbackRequest
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Undo the latest change, by restoring the previous release on each cluster",
		Long: `For each cluster that the latest change reached, restore the revisions, settings and values that it
had just before that change. A rollback:

  1. checks that those revisions can still be fetched, and that no PersistentVolumeClaim would be deleted;
  2. lists what it will and will not restore: controllers, permissions and secrets are not rolled back;
  3. aborts any unfinished run, and restores the waves in reverse order, without approvals, soaks or gates.`,
		Example: "  fluxfleet rollback\n  fluxfleet rollback --allow-delete PersistentVolumeClaim/shop/cache",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			stopLiveView := a.stderr.Follow(cmd.Context(), driver.Progress)
			status, err := driver.RollbackWith(cmd.Context(), request)
			stopLiveView()
			return a.printRun(status, err)
		}),
	}
	allowDeleteFlag(command, &request.AllowDelete)
	command.Flags().BoolVar(&request.SkipChecks, "skip-checks", false, "roll back even if this machine cannot download or build the earlier revision; this is recorded")
	a.temporalFlag(command)
	return command
}
