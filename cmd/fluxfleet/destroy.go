package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

func (a *app) destroyCommand() *cobra.Command {
	var removal rollout.Removal
	var confirmed bool
	command := &cobra.Command{
		Use:   "destroy (CLUSTER... | --all) --yes",
		Short: "Uninstall Flux from clusters, and leave their workloads running",
		Long: `Delete the syncs' sources, kustomizations and values, then Flux's controllers, then the clusters'
Pulumi stacks. Workloads keep running, unless their sync sets deleteWorkloads. Flux's CRDs and
namespace are not deleted.`,
		Example: `  fluxfleet destroy dev --yes
  fluxfleet destroy old-prod --gone --yes`,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, clusters []string) error {
			if !confirmed {
				return badInput("destroy uninstalls Flux from the clusters; add --yes to confirm")
			}
			removal.Clusters = clusters
			removed, err := driver.Destroy(cmd.Context(), removal)
			if err != nil && len(removed) == 0 {
				return err
			}
			result := map[string][]string{"removed": append([]string{}, removed...)} // [] rather than null
			return a.printPartial(result, err, func(w io.Writer) {
				fmt.Fprintln(w, describeRemoval(len(removed), removal.Gone))
			})
		}),
	}
	command.Flags().BoolVar(&removal.All, "all", false, "uninstall from every cluster that has been rolled out to")
	command.Flags().BoolVar(&removal.Gone, "gone", false, "remove clusters that no longer exist from the state, without contacting them")
	command.Flags().BoolVar(&confirmed, "yes", false, "confirm the uninstall")
	return command
}

// describeRemoval returns the summary line of destroy.
func describeRemoval(clusters int, gone bool) string {
	switch {
	case clusters == 0:
		return "No cluster had anything to uninstall."
	case gone:
		return fmt.Sprintf("Removed %s from the state. No cluster was contacted.", plural.Count(clusters, "cluster"))
	case clusters == 1:
		return "Uninstalled Flux from 1 cluster. Its workloads are still running, unless their sync sets deleteWorkloads."
	default:
		return fmt.Sprintf("Uninstalled Flux from %d clusters. Their workloads are still running, unless their sync sets deleteWorkloads.", clusters)
	}
}
