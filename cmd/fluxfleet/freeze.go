package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (a *app) freezeCommand() *cobra.Command {
	var request rollout.FreezeRequest
	var until string
	command := &cobra.Command{
		Use:   "freeze",
		Short: "Keep rollouts from starting on some clusters, or on all",
		Long: `A rollout that reaches a frozen cluster exits with 3, and gives the reason. Writes that have begun
finish. A freeze stops neither a rollback nor Flux's drift correction.`,
		Example: "  fluxfleet freeze --reason 'quarter end' --select env=prod --until 72h",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) (err error) {
			request.Until, err = rollout.ParseUntil(until, time.Now())
			if err != nil {
				return err
			}
			return driver.Freeze(cmd.Context(), request)
		}),
	}
	command.Flags().StringVar(&request.Reason, "reason", "", "why, which is recorded and shown to each rollout that waits")
	command.Flags().StringVar(&until, "until", "", "expire at `TIME`: a duration such as 72h, '2027-01-04 09:00' in local time, or RFC 3339")
	command.Flags().StringVar(&request.Select, "select", "", "freeze only the clusters that the label `SELECTOR` matches")
	return command
}

func (a *app) unfreezeCommand() *cobra.Command {
	var selector, reason string
	command := &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift every freeze, or those with one selector; the next rollout resumes the runs",
		Example: "  fluxfleet unfreeze --select env=prod --reason 'the books are closed'",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			return driver.Unfreeze(cmd.Context(), selector, reason)
		}),
	}
	command.Flags().StringVar(&selector, "select", "", "lift only the freezes that were made with this `SELECTOR`")
	command.Flags().StringVar(&reason, "reason", "", "why, which is recorded")
	return command
}
