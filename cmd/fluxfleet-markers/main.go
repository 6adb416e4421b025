// Command fluxfleet-markers lets generated manifests use Flux's image automation: it turns annotations
// into the comments that Flux reads.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
	"github.com/fluxfleet/fluxfleet/internal/markers"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const (
	exitFailed   = 1
	exitBadInput = 2
	exitWaiting  = 3
)

// exitCode ends a command that has already said why.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fluxfleet-markers",
		Short: "Use Flux's image automation with generated manifests",
		Long: `Flux finds the images to update by comments, which jsonnet, CUE, cdk8s and Pulumi cannot write.
Declare them in an annotation instead, from path to policy, and fluxfleet-markers writes the comments:

  fluxcd.io/markers: '{"spec.template.spec.containers[name=app].image": "flux-system:app"}'

Results go to standard output, and notes to standard error.
Exit codes: 0 done, 1 failed, 2 bad input, 3 a person must decide.`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(applyCommand(), checkCommand(), migrateCommand())
	return root
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root, started := rootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteC()
	code, isCode := errors.AsType[exitCode](err)
	switch {
	case err == nil || isCode:
		return int(code)
	case !started:
		say(stderr, "%v\nSee `%s --help`.", err, command.CommandPath())
		return exitBadInput
	case errors.Is(err, problem.ErrInvalid):
		say(stderr, "%v", err)
		return exitBadInput
	default:
		say(stderr, "error: %v", err)
		return exitFailed
	}
}

// say prints a line. Names come from users' files, and must not steer the terminal.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Printable(fmt.Sprintf(format, args...)))
}

func sayAll(w io.Writer, problems problem.List) {
	for _, p := range problems {
		say(w, "%s", p)
	}
}

// read reads files and folders or, for - alone, standard input.
func read(cmd *cobra.Command, paths ...string) ([]markers.File, error) {
	if len(paths) != 1 || paths[0] != "-" {
		return markers.Read(paths...)
	}
	f, err := markers.ReadStream("<stdin>", cmd.InOrStdin())
	if err == nil && strings.TrimSpace(f.Text) == "" {
		return nil, problem.Errorf("standard input is empty, as when the generator fails; correct that, or name a path")
	}
	return []markers.File{f}, err
}

func write(cmd *cobra.Command, files []markers.File) error {
	if err := markers.Write(files); err != nil {
		return err
	}
	for _, f := range files {
		switch {
		case f.Replaces != "":
			say(cmd.ErrOrStderr(), "wrote %s in place of %s, since Flux reads no JSON", f.Path, f.Replaces)
		case !markers.FluxReads(f.Path):
			say(cmd.ErrOrStderr(), "wrote %s, which Flux will skip; give it a name that ends in .yaml or .yml", f.Path)
		default:
			say(cmd.ErrOrStderr(), "wrote %s", f.Path)
		}
	}
	return nil
}
