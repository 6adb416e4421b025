package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// controlCommands returns the commands that control a run or one cluster. They print no result: the driver
// confirms each with an event.
func (a *app) controlCommands() []*cobra.Command {
	return []*cobra.Command{
		a.approveCommand(),
		a.runControl("pause", "Pause the run: clusters that are updating finish, and no others start", (*rollout.Driver).Pause),
		a.runControl("resume", "Undo pause; the next rollout resumes the run", (*rollout.Driver).Resume),
		a.runControl("abort", "End the run without rolling anything back", (*rollout.Driver).Abort),
		a.clusterControl("skip", "Exclude a cluster from the run, and reopen the run if that cluster made it fail", (*rollout.Driver).Skip),
		a.clusterControl("suspend", "Suspend Flux on a cluster, and exclude the cluster from runs", (*rollout.Driver).Suspend),
		a.clusterControl("unsuspend", "Undo suspend; the next run updates the cluster", (*rollout.Driver).Unsuspend),
		a.clusterControl("unlock", "Remove Pulumi's locks on a cluster's stacks; first make sure that no update is running", (*rollout.Driver).Unlock),
	}
}

func (a *app) approveCommand() *cobra.Command {
	var runID string
	command := &cobra.Command{
		Use:     "approve WAVE",
		Short:   "Approve a wave; the next rollout resumes the run with it",
		Example: "  fluxfleet approve prod",
		Args:    cobra.ExactArgs(1),
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, args []string) error {
			return driver.Approve(cmd.Context(), runID, args[0])
		}),
	}
	command.Flags().StringVar(&runID, "run", "", "approve only if the current run has this `ID`")
	return command
}

// runControl returns a command that takes no argument and acts on the current run.
func (a *app) runControl(name, short string, do func(*rollout.Driver, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  fluxfleet " + name,
		Args:    cobra.ExactArgs(0),
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			return do(driver, cmd.Context())
		}),
	}
}

// clusterControl returns a command that acts on the cluster that its argument names.
func (a *app) clusterControl(name, short string, do func(*rollout.Driver, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " CLUSTER",
		Short:   short,
		Example: "  fluxfleet " + name + " prod-eu",
		Args:    cobra.ExactArgs(1),
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, args []string) error {
			return do(driver, cmd.Context(), args[0])
		}),
	}
}
