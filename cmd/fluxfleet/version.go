package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print fluxfleet's version, and the Flux version that it installs by default",
		Example: "  fluxfleet version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.print(map[string]string{"version": buildinfo.Version(), "flux": flux.DefaultVersion, "go": runtime.Version()}, func(w io.Writer) {
				fmt.Fprintf(w, "fluxfleet %s, for Flux %s\n", buildinfo.Version(), flux.DefaultVersion)
			})
		},
	}
}
