package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the fleet file's JSON Schema, for editors",
		Long: `Print the fleet file's JSON Schema. Save it, and begin the fleet file with this line:

  # yaml-language-server: $schema=fleet.schema.json`,
		Example: "  fluxfleet schema > fleet.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, fleet.Schema())
			return err
		},
	}
}
