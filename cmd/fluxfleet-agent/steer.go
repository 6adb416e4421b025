package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentweb"
)

func steeringCommands() []*cobra.Command {
	var r remote
	var request agentweb.Request
	var noWait bool
	command := func(use, short string, args int) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: func(cmd *cobra.Command, args []string) error {
			request.Commit = append(args, "")[0]
			return r.steer(cmd, request, !noWait && cmd.Flags().Lookup("no-wait") != nil)
		}}
		cmd.Example = "  fluxfleet-agent " + strings.Replace(use, "COMMIT", "74fd0e3", 1) + " --url https://agent.example.com"
		r.addFlags(cmd)
		return cmd
	}
	sync := command("sync", "Sync now, look for drift, retry what has failed, and wait for the result", 0)
	approve := command("approve COMMIT", "Let the commit that waits be deployed, and wait for the result", 1)
	for _, cmd := range []*cobra.Command{sync, approve} {
		cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the agent has taken the request")
	}
	pause := command("pause", "Stop all writes to Azure, so that a change by hand stays", 0)
	pause.Example = `  fluxfleet-agent pause --reason "rolled back by hand" --for 2h`
	pause.Flags().StringVar(&request.Reason, "reason", "", "why; this is required")
	pause.Flags().StringVar(&request.For, "for", "", "resume after this `duration` (default: never)")
	return []*cobra.Command{sync, approve, pause, command("resume", "End a pause", 0)}
}

// steer asks for the action that the command is named after. If it waits, its exit code is the result's.
func (r *remote) steer(cmd *cobra.Command, request agentweb.Request, wait bool) error {
	client, err := r.client()
	if err != nil {
		return err
	}
	status, err := client.Do(cmd.Context(), cmd.Name(), request)
	for shown := agentstate.Phase(""); err == nil && wait && status.Busy; {
		if state := status.State; state != shown && (state == agentstate.Deploying || state == agentstate.Verifying) {
			say(cmd.ErrOrStderr(), "%s %.12s\n", state, status.Current.Commit)
			shown = state
		}
		time.Sleep(300 * time.Millisecond)
		status, err = client.Status(cmd.Context())
	}
	if err != nil {
		return err
	}
	if err := r.printStatus(cmd.OutOrStdout(), status); err != nil || !wait {
		return err
	}
	switch status.State {
	case agentstate.Healthy:
		return nil
	case agentstate.Waiting, agentstate.Soaking, agentstate.Drifted, agent.Paused:
		return exitWaiting
	default:
		return exitFailed
	}
}
