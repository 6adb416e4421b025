package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

func (a *app) initCommand() *cobra.Command {
	var scaffold fleet.Scaffold
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a first fleet file from the kubeconfig's contexts",
		Long: `Write a fleet file with a cluster for each server in the kubeconfig. Every cluster waits for an
approval, since a kubeconfig does not say which are production. If you give --context several times, the
first one goes first and needs none. No cluster is asked, and no file is overwritten.`,
		Example: `  fluxfleet init --git https://github.com/acme/platform --path 'clusters/${cluster_name}'
  fluxfleet init --context dev --context prod`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path, err := filepath.Abs(a.file)
			if err != nil {
				return err
			}
			if scaffold.Name == "" {
				scaffold.Name = filepath.Base(filepath.Dir(path))
			}
			if here, _ := os.Getwd(); scaffold.Kubeconfig != "" && (filepath.Dir(path) != here || scaffold.Kubeconfig[0] == '~') {
				scaffold.Kubeconfig = textfile.Abs(here, scaffold.Kubeconfig) // in the file it would start from the file
			}
			text, err := scaffold.File()
			if err != nil {
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return badInput("%s exists, and was left as it is; name another file with -f", a.file)
			} else if err != nil {
				return err
			}
			if _, err = file.WriteString(text); errors.Join(err, file.Close()) != nil {
				return errors.Join(fmt.Errorf("cannot write %s", a.file), err, os.Remove(path))
			}
			return a.print(map[string]string{"file": a.file}, func(w io.Writer) {
				fmt.Fprintf(w, "Wrote %s. Read it, then run `fluxfleet doctor`, `fluxfleet plan` and `fluxfleet rollout`.\n", a.file)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&scaffold.Name, "name", "", "the fleet's `NAME`; the default is its folder's")
	flags.StringVar(&scaffold.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`; the default is kubectl's")
	flags.StringArrayVar(&scaffold.Contexts, "context", nil, "take only the context `NAME`; of several, the first is rolled out without an approval")
	flags.StringVar(&scaffold.Git, "git", "", "the `URL` of the repository that the clusters pull")
	flags.StringVar(&scaffold.Branch, "branch", "main", "its `BRANCH`")
	flags.StringVar(&scaffold.Path, "path", ".", "the `FOLDER` in it to apply")
	return command
}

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
