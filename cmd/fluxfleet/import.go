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
		Short: "Print the fleet-file entry for an existing Flux installation",
		Long: `Print the fleet-file keys for an existing Flux installation. Once they are in the fleet file, the
next rollout adopts the installation without replacing any object. This command changes nothing.
The argument is one of:

  the resource ID of an AKS or Arc cluster: its extension and configurations
  a bootstrapped repository's flux-system folder: the version, options, patches and syncs
  a file with a Flux Operator FluxInstance: the same
  a gotk-sync.yaml file alone: the syncs

If the fleet file cannot express a setting, the command fails and names that setting.`,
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
