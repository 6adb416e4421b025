package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

func diffCommand() *cobra.Command {
	var r remote
	var files config.Files
	var target config.Target
	var noise bool
	cmd := &cobra.Command{
		Use:   "diff [PATH]",
		Short: "Show what deploying would change, according to ARM's what-if",
		Long: `Without a path, diff shows the running agent's latest what-if result: the changes in the next commit if one
is held back, and otherwise the drift from the current commit. With a path, it runs what-if for those local
files with your own Azure identity, and needs no agent.

It exits with 3 if something would change, and with 1 if what-if failed for a template.`,
		Example: "  fluxfleet-agent diff\n  fluxfleet-agent diff apps --resource-group /subscriptions/ID/resourceGroups/shop",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var diff *agent.Diff
			if len(args) == 1 {
				diff, err = agent.Compare(cmd.Context(), args[0], files, target)
			} else {
				diff, err = r.diff(cmd.Context())
			}
			if err != nil {
				return err
			}
			if !r.json {
				printDiff(cmd, diff, noise)
			} else if err := printJSON(cmd.OutOrStdout(), diff); err != nil {
				return err
			}
			if len(diff.Errors) > 0 {
				return errors.New("what-if failed for " + strings.Join(diff.Errors, "\n"))
			}
			if diff.Resources.Changed() {
				return exitWaiting
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&noise, "noise", false, "also show noise: differences that what-if reports although nothing would change")
	r.addFlags(cmd)
	target.AddFlags(cmd.Flags())
	files.AddFlags(cmd.Flags())
	return cmd
}

func (r *remote) diff(ctx context.Context) (*agent.Diff, error) {
	client, err := r.client()
	if err != nil {
		return nil, err
	}
	status, err := client.Status(ctx)
	switch {
	case err != nil:
		return nil, err
	case status.Next != nil && status.Next.State == state.Invalid:
		return nil, errors.New("the next commit is invalid:\n" + status.Next.Message)
	case status.Diff == nil:
		return nil, errors.New("the agent has not run what-if yet; see `fluxfleet-agent status`")
	default:
		return status.Diff, nil
	}
}

func printDiff(cmd *cobra.Command, diff *agent.Diff, noise bool) {
	w := cmd.OutOrStdout()
	if diff.Commit != "" {
		printSafe(w, "Commit %.12s, compared at %s\n", diff.Commit, diff.Time.Format(time.RFC3339))
	}
	if text := diff.Resources.Text(); text != "" {
		printSafe(w, "%s", text)
	} else if len(diff.Errors) == 0 {
		printSafe(w, "No changes.\n")
	}
	if text := diff.Resources.NoiseText(); text != "" && noise {
		printSafe(w, "Noise:\n%s", text)
	} else if text != "" {
		printSafe(w, "What-if noise is hidden; --noise shows it.\n")
	}
}
