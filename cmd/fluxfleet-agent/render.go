package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
)

func renderCommand() *cobra.Command {
	var files config.Files
	cmd := &cobra.Command{
		Use:   "render PATH",
		Short: "Print what would be sent to ARM for a file or folder, offline",
		Long: `render prints a JSON array of {"name", "properties"}, one for each deployment, with secure parameters
masked. A parameter that has no value is a warning here, and an error in a sync.`,
		Example: "  fluxfleet-agent render apps --parameter environmentId=/subscriptions/…",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			deployments, warnings, err := agent.Render(cmd.Context(), args[0], files)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				printSafe(cmd.ErrOrStderr(), "warning: %s\n", warning)
			}
			return printJSON(cmd.OutOrStdout(), deployments)
		},
	}
	files.AddFlags(cmd.Flags())
	return cmd
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
