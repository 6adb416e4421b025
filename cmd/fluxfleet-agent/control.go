package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/web"
)

const statusPollInterval = 300 * time.Millisecond

// controlCommands returns sync, approve, pause and resume. Each posts the API action of its own name.
func controlCommands() []*cobra.Command {
	var r remote
	var request web.Request
	var noWait bool
	command := func(use, short string, args int) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				request.Commit = args[0]
			}
			canWait := cmd.Flags().Lookup("no-wait") != nil
			return r.runAction(cmd, request, canWait && !noWait)
		}}
		cmd.Example = "  fluxfleet-agent " + strings.Replace(use, "COMMIT", "74fd0e3", 1) + " --url https://agent.example.com"
		r.addFlags(cmd)
		return cmd
	}
	sync := command("sync", "Sync now, check for drift, retry a failed deployment, and wait for the result", 0)
	approve := command("approve COMMIT", "Approve the commit that is waiting, and wait for its deployment", 1)
	for _, cmd := range []*cobra.Command{sync, approve} {
		cmd.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as the agent has accepted the request")
	}
	pause := command("pause", "Stop all writes to Azure, so that a manual change is not reverted", 0)
	pause.Example = `  fluxfleet-agent pause --reason "rolled back by hand" --for 2h`
	pause.Flags().StringVar(&request.Reason, "reason", "", "the reason for the pause (required)")
	pause.Flags().StringVar(&request.For, "for", "", "resume after this `duration` (default: never)")
	return []*cobra.Command{sync, approve, pause, command("resume", "End a pause", 0)}
}

// runAction posts the command's action and prints the status. If it waits, the final state decides the exit code.
func (r *remote) runAction(cmd *cobra.Command, request web.Request, wait bool) error {
	client, err := r.client()
	if err != nil {
		return err
	}
	status, err := client.Do(cmd.Context(), cmd.Name(), request)
	if err != nil {
		return err
	}
	var shown state.Phase
	for wait && status.Busy {
		if c := status.Current; c != nil && c.State != shown && (c.State == state.Deploying || c.State == state.Verifying) {
			printSafe(cmd.ErrOrStderr(), "%s %.12s\n", c.State, c.Commit)
			shown = c.State
		}
		time.Sleep(statusPollInterval)
		status, err = client.Status(cmd.Context())
		if err != nil {
			return err
		}
	}
	if err := r.printStatus(cmd.OutOrStdout(), status); err != nil {
		return err
	}
	if !wait {
		return nil
	}
	switch status.State {
	case state.Healthy:
		return nil
	case state.Waiting, state.Soaking, state.Drifted, agent.Paused:
		return exitWaiting
	default:
		return exitFailed
	}
}
