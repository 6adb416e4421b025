package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check a rollout's prerequisites, and suggest a fix for each problem",
		Long: `Check the fleet file, Pulumi and its providers, the backend, the Flux release, and each cluster's
credentials and sources. Nothing is changed. The exit code is 1 if a problem would stop a rollout.`,
		Example: "  fluxfleet doctor",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			findings := driver.Doctor(cmd.Context())
			err := a.print(findings, func(w io.Writer) {
				for _, f := range findings {
					mark := "✓"
					if !f.OK {
						mark = "✗"
					}
					fmt.Fprintf(w, "%s %s\t%s\n", mark, f.Subject, strings.ReplaceAll(redact.Printable(f.Message), "\n", "\n\t"))
				}
			})
			if err != nil {
				return err
			}
			failed := 0
			for _, f := range findings {
				if !f.OK {
					failed++
				}
			}
			if failed > 0 {
				return fmt.Errorf("%s failed", plural.Count(failed, "check"))
			}
			return nil
		}),
	}
}
