package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/markers"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func checkCommand() *cobra.Command {
	var options markers.CheckOptions
	var against, format string
	var policiesIn []string
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the markers that Flux would silently ignore",
		Long: `Fail on each marker that Flux would silently ignore, and warn where its rewrite would damage a file.
ImagePolicy and ImageUpdateAutomation objects are read from the same files, and from --policies.

With --against, also fail if the files differ from the generator's current output. The comparison covers
data and markers. It ignores formatting, and the images that Flux has written.`,
		Example: `  fluxfleet-markers check .
  fluxfleet-markers check apps --policy flux-system:app
  jsonnet app.jsonnet | fluxfleet-markers check apps/app.yaml --policies clusters/prod --against -`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if format != "text" && format != "json" {
				return problem.Errorf("unknown output format %q; use text or json", format)
			}
			files, err := read(cmd, paths...)
			if err != nil {
				return err
			}
			options.Definitions, err = read(cmd, policiesIn...)
			if err != nil {
				return err
			}
			report, err := markers.Check(files, options)
			if err != nil {
				return err
			}
			if against != "" {
				fresh, err := read(cmd, against)
				if err != nil {
					return err
				}
				stale, err := markers.Compare(files, fresh)
				if err != nil {
					return err
				}
				report.Errors = append(report.Errors, stale...)
			}
			if format == "json" {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				printText(cmd.OutOrStdout(), report, against != "")
			}
			if len(report.Errors) > 0 {
				return exitCode(exitFailed)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&against, "against", "", "the generator's current output: a file, a folder, or - for standard input")
	cmd.Flags().StringArrayVar(&policiesIn, "policies", nil, "an additional file or folder with policies and automations (repeatable)")
	cmd.Flags().StringSliceVar(&options.Policies, "policy", nil, "NAMESPACE:POLICY of a policy that has no manifest, such as one in a fleet file (repeatable)")
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "", "the automation's namespace, if it is in none of the files")
	cmd.Flags().StringVarP(&format, "output", "o", "text", "the output format: text or json")
	return cmd
}

func printText(w io.Writer, report markers.Report, compared bool) {
	printProblems(w, report.Errors)
	printProblems(w, report.Warnings.Map(func(message string) string { return "warning: " + message }))
	printLine(w, "Working markers: %d. Errors: %d. Warnings: %d.", report.Markers, len(report.Errors), len(report.Warnings))
	if compared && len(report.Errors) == 0 {
		printLine(w, "The files are current.")
	}
}

func printJSON(w io.Writer, report markers.Report) error {
	type finding struct {
		File    string `json:"file"`
		Line    int    `json:"line"`
		Message string `json:"message"`
	}
	findings := func(problems problem.List) []finding {
		all := []finding{}
		for _, p := range problems {
			all = append(all, finding{p.File, p.Line, p.Message})
		}
		return all
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Markers  int       `json:"markers"`
		Errors   []finding `json:"errors"`
		Warnings []finding `json:"warnings"`
	}{report.Markers, findings(report.Errors), findings(report.Warnings)})
}
