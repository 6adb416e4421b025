package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

func (a *app) driftCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "drift",
		Short:   "Show manual changes on the clusters, and exit with 3 if there are any",
		Example: "  fluxfleet drift -o json",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			drifts, err := driver.Drift(cmd.Context())
			if err != nil {
				return err
			}
			failed := 0
			for _, d := range drifts {
				if d.Error != "" {
					failed++
				}
			}
			drifted := len(drifts) - failed

			var verdict error
			switch {
			case drifted > 0:
				verdict = fmt.Errorf("%w: the clusters differ from what was rolled out", rollout.ErrWaiting)
			case failed > 0:
				verdict = errors.New("some clusters could not be checked for drift")
			}
			return a.printPartial(drifts, verdict, func(w io.Writer) {
				for _, d := range drifts {
					a.textView(w).Diff(d.Cluster, cmp.Or(d.Error, strings.Join(d.Changes, "\n")))
				}
				fmt.Fprintf(w, "%s with drift.\n", plural.Count(drifted, "cluster"))
				if failed > 0 {
					fmt.Fprintf(w, "%s could not be compared.\n", plural.Count(failed, "cluster"))
				}
			})
		}),
	}
}
