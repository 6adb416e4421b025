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
	exitFailed        = 1
	exitBadInput      = 2
	exitNeedsDecision = 3
)

// exitCode is the error of a command that has already printed its failure. Only the exit status remains to be set.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fluxfleet-markers",
		Short: "Use Flux's image automation with generated manifests",
		Long: `Flux finds the images to update by marker comments, which jsonnet, CUE, cdk8s and Pulumi cannot write.
Declare the markers in an annotation that maps field paths to image policies, and fluxfleet-markers
writes the comments:

  fluxcd.io/markers: '{"spec.template.spec.containers[name=app].image": "flux-system:app"}'

Results go to standard output, and notes to standard error.
Exit codes: 0 success, 1 failure, 2 invalid input, 3 migrate needs a decision from you.`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(applyCommand(), checkCommand(), migrateCommand())
	return root
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	started := false // stays false if the command line is invalid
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
		printLine(stderr, "%v\nSee `%s --help`.", err, command.CommandPath())
		return exitBadInput
	case errors.Is(err, problem.ErrInvalid):
		printLine(stderr, "%v", err)
		return exitBadInput
	default:
		printLine(stderr, "error: %v", err)
		return exitFailed
	}
}

// printLine prints a line. It removes control characters, because messages include names from users' files.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Printable(fmt.Sprintf(format, args...)))
}

func printProblems(w io.Writer, problems problem.List) {
	for _, p := range problems {
		printLine(w, "%s", p)
	}
}

// read reads files and folders, or standard input if the only path is -.
func read(cmd *cobra.Command, paths ...string) ([]markers.File, error) {
	if len(paths) != 1 || paths[0] != "-" {
		return markers.Read(paths...)
	}
	f, err := markers.ReadStream("<stdin>", cmd.InOrStdin())
	if err == nil && strings.TrimSpace(f.Text) == "" {
		return nil, problem.Errorf("standard input is empty; check that the generator succeeded, or give a path")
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
			printLine(cmd.ErrOrStderr(), "wrote %s in place of %s, because Flux does not read JSON files", f.Path, f.Replaces)
		case !markers.FluxReads(f.Path):
			printLine(cmd.ErrOrStderr(), "wrote %s, which Flux will skip; give it a name that ends in .yaml or .yml", f.Path)
		default:
			printLine(cmd.ErrOrStderr(), "wrote %s", f.Path)
		}
	}
	return nil
}
