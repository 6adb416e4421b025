package main

import (
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

func statusCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use: "status", Short: "Show the deployed commit, and any commit that is held back", Args: cobra.NoArgs,
		Example: "  fluxfleet-agent status --url https://agent.example.com -o json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := r.client()
			if err != nil {
				return err
			}
			status, err := client.Status(cmd.Context())
			if err != nil {
				return err
			}
			return r.printStatus(cmd.OutOrStdout(), status)
		},
	}
	r.addFlags(cmd)
	return cmd
}

func (r *remote) printStatus(w io.Writer, s *agent.Status) error {
	if r.json {
		return printJSON(w, s)
	}
	line := func(label, text string) {
		if text != "" {
			printSafe(w, "  %-8s %s\n", label, strings.ReplaceAll(text, "\n", "\n           "))
		}
	}
	commit := func(label string, c *agent.Commit) {
		if c == nil {
			return
		}
		line(label, c.Commit[:min(len(c.Commit), 12)]+" "+string(c.State))
		line("", c.Message)
		if c.State == state.Failed {
			line("", "the next retry is at "+c.Retry.Format(time.RFC3339))
		}
		line("warning", strings.Join(c.Warnings, "\n"))
	}
	printSafe(w, "%s: %s\n", s.Name, s.State)
	line("source", strings.TrimSuffix(s.Repository+", "+s.Ref+", in "+s.Path, ", in ."))
	if p := s.Pause; p != nil && p.Until.IsZero() {
		line("paused", "by "+p.By+": "+p.Reason)
	} else if p != nil {
		line("paused", "by "+p.By+" until "+p.Until.Format(time.RFC3339)+": "+p.Reason)
	}
	line("error", s.Error)
	if requested := s.RequestedSync; requested != nil && requested.Ended.IsZero() {
		line("sync", string(requested.State))
	}
	commit("current", s.Current)
	commit("next", s.Next)
	return nil
}
