package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/markers"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func applyCommand() *cobra.Command {
	var previousPath, to string
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Turn annotations into the comments that Flux reads",
		Long: `Turn annotations into the comments that Flux reads. Files and folders are edited in place. With no
path, standard input is filtered to standard output.

JSON is converted to YAML, and NAME.json is renamed to NAME.yaml. Kustomizations that list the file get the
new name, anywhere in its Git work tree. An array or a List is split into one document per object. Marker
annotations that a cluster would reject are removed. Other lines stay as they are.
If there is any error, no file is changed.`,
		Example: `  # Generate, and keep the images that Flux has written since the last time
  jsonnet app.jsonnet | fluxfleet-markers apply --previous apps/app.yaml --to apps/app.yaml

  # The same for a generator that writes a folder
  fluxfleet-markers apply dist --previous apps`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			usesStdin := len(paths) == 0 || slices.Equal(paths, []string{"-"})
			if !usesStdin && to != "" {
				return problem.Errorf("--to is for standard input, and files are edited in place; remove either --to or the paths")
			}
			if usesStdin {
				paths = []string{"-"}
			}
			files, err := read(cmd, paths...)
			if err != nil {
				return err
			}
			previous, err := readPrevious(previousPath, to, cmd.OutOrStdout())
			if err != nil {
				return err
			}
			result, err := markers.Apply(files, previous)
			if err != nil {
				return err
			}
			printProblems(cmd.ErrOrStderr(), result.Notes)
			if usesStdin && to == "" {
				_, err := io.WriteString(cmd.OutOrStdout(), result.Files[0].Text)
				return err
			}
			if usesStdin {
				result.Files[0].Path = to
			}
			return write(cmd, result.Files)
		},
	}
	cmd.Flags().StringVar(&previousPath, "previous", "", "carry over the images that Flux wrote into this file or folder")
	cmd.Flags().StringVar(&to, "to", "", "write to this file instead of standard output; it may be the same as --previous")
	return cmd
}

// readPrevious reads the files that --previous names. A missing or emptied file would silently reset every
// image, so both are errors. The exception is a first run, when the missing file is also the output.
func readPrevious(path, to string, stdout io.Writer) ([]markers.File, error) {
	if path == "" {
		return nil, nil
	}
	_, err := os.Stat(path)
	isFirstRun := os.IsNotExist(err) && filepath.Clean(path) == filepath.Clean(to)
	if isFirstRun {
		return nil, nil
	}
	previous, err := markers.Read(path)
	for _, f := range previous {
		if f.Text == "" && isRedirectedTo(stdout, f.Path) {
			return nil, problem.Errorf("the shell's > emptied %[1]s before it could be read; restore it from Git, and use --to %[1]s", f.Path)
		}
	}
	return previous, err
}

func isRedirectedTo(w io.Writer, path string) bool {
	file, isFile := w.(*os.File)
	if !isFile {
		return false
	}
	a, errA := file.Stat()
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
