package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import (CLUSTER_ID | PATH)",
		Short: "Print the fleet-file entry for a Flux that already runs",
		Long: `Print the fleet-file keys for a Flux that already runs. Once they are in the fleet file, the next
rollout adopts it and replaces nothing. This command changes nothing. It takes one of:

  the resource ID of an AKS or Arc cluster: its extension and configurations
  a bootstrapped repository's flux-system folder: the version, options, patches and syncs
  a file with a Flux Operator FluxInstance: the same
  a lone gotk-sync.yaml: the syncs

Whatever the fleet file cannot express is an error that names it.`,
		Example: `  fluxfleet import clusters/prod/flux-system
  fluxfleet import flux-instance.yaml
  fluxfleet import "$(az aks show -g prod -n prod-us --query id -o tsv)"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := rollout.Import(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.print(map[string]string{"yaml": entry}, func(w io.Writer) { fmt.Fprint(w, entry) })
		},
	}
}
