package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
)

func diffCommand() *cobra.Command {
	var r remote
	var files agentspec.Files
	var target agentspec.Target
	var noise bool
	cmd := &cobra.Command{
		Use:   "diff [PATH]",
		Short: "Show what deploying would change, from ARM's what-if",
		Long: `Without a path, diff shows the agent's latest what-if: of the commit that is held back, or else the drift
from the current one. With a path, it asks ARM about those files, as you and with no agent.

It exits 3 if something would change, and 1 if ARM could not judge a template.`,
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
				return errors.New("ARM could not judge " + strings.Join(diff.Errors, "\n"))
			} else if diff.Resources.Changed() {
				return exitWaiting
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&noise, "noise", false, "also show what what-if reports although nothing changes")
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
	switch status, err := client.Status(ctx); {
	case err != nil:
		return nil, err
	case status.Next != nil && status.Next.State == agentstate.Invalid:
		return nil, errors.New("the next commit has mistakes:\n" + status.Next.Message)
	case status.Diff == nil:
		return nil, errors.New("the agent has not asked ARM yet; see `fluxfleet-agent status`")
	default:
		return status.Diff, nil
	}
}

func printDiff(cmd *cobra.Command, diff *agent.Diff, noise bool) {
	w := cmd.OutOrStdout()
	if diff.Commit != "" {
		say(w, "Commit %.12s, compared at %s\n", diff.Commit, diff.Time.Format(time.RFC3339))
	}
	if text := diff.Resources.Text(); text != "" {
		say(w, "%s", text)
	} else if len(diff.Errors) == 0 {
		say(w, "No changes.\n")
	}
	if text := diff.Resources.NoiseText(); text != "" && noise {
		say(w, "Noise:\n%s", text)
	} else if text != "" {
		say(w, "Noise was set apart; --noise shows it.\n")
	}
}
