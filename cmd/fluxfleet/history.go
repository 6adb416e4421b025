package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/statusview"
)

func (a *app) historyCommand() *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use:     "history [CLUSTER]",
		Short:   "Show the history of runs, approvals and cluster updates",
		Example: "  fluxfleet history prod-eu --limit 20",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, args []string) error {
			page := rollout.Page{Limit: limit}
			if len(args) > 0 {
				page.Cluster = args[0]
			}
			entries, err := driver.History(cmd.Context(), page)
			if err != nil {
				return err
			}
			return a.print(entries, func(w io.Writer) { statusview.WriteHistory(w, entries) })
		}),
	}
	command.Flags().IntVar(&limit, "limit", 100, "the number of most recent entries to show")
	return command
}
