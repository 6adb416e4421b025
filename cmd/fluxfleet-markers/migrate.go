package main

import (
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/markers"
)

const policiesFile = "image-policies.yaml"

func migrateCommand() *cobra.Command {
	var options markers.MigrateOptions
	var writes bool
	cmd := &cobra.Command{
		Use:   "migrate PATH",
		Short: "Turn Flux v1's annotations into markers and policies",
		Long: `Turn Flux v1's annotations, on workloads and HelmReleases, into markers with their ImageRepository and
ImagePolicy objects. The result is printed. With --write, the files are also changed, and the new
objects are added to ` + policiesFile + ` in the folder, or next to the file.

Flux v1 ordered the tags of a glob or regex filter by build time, which Flux can no longer do. Such a filter
is reported with your options, its object keeps its annotations, and the exit code is 3.`,
		Example: "  fluxfleet-markers migrate workloads --write",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			files, err := markers.Read(paths...)
			if err != nil {
				return err
			}
			dir := paths[0]
			if info, err := os.Stat(dir); err == nil && !info.IsDir() {
				dir = filepath.Dir(dir)
			}
			options.PoliciesPath = filepath.Join(dir, policiesFile)
			migration, err := markers.Migrate(files, options)
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), migration.Text); err != nil {
				return err
			}
			printProblems(cmd.ErrOrStderr(), append(migration.Notes, migration.Undecided...))
			switch {
			case len(migration.Files) == 0:
				printLine(cmd.ErrOrStderr(), "Nothing was migrated.")
			case writes:
				err = write(cmd, migration.Files)
			default:
				printLine(cmd.ErrOrStderr(), "No file was changed; --write changes them.")
			}
			if err == nil && len(migration.Undecided) > 0 {
				return exitCode(exitNeedsDecision)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&writes, "write", false, "change the files")
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "flux-system", "the automation's namespace, in which the policies are created")
	return cmd
}
