// Command fluxfleet-agent pulls ARM templates and Bicep files from Git, and deploys them from inside an
// Azure Container Apps environment.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// exit is an exit code. A command returns it as an error when it has already printed its result.
type exit int

const (
	exitFailed   exit = 1
	exitBadInput exit = 2
	exitWaiting  exit = 3
)

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

func main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal then ends the process
	os.Exit(int(run(ctx, os.Args[1:], os.Stdout, os.Stderr)))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fluxfleet-agent",
		Short: "Pull-based GitOps for Azure Container Apps",
		Long: `fluxfleet-agent pulls ARM templates and Bicep files from Git, and deploys them from inside an
Azure Container Apps environment. "run" starts the agent. The other commands are for people and pipelines.

Exit codes: 0 success, 1 failure, 2 invalid input, 3 a change was found or the agent is waiting.`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), renderCommand(), diffCommand(), statusCommand())
	root.AddCommand(controlCommands()...)
	return root
}

// run executes a command line. It is the only place that prints a command's error.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) exit {
	root := rootCommand()
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	code, alreadyPrinted := errors.AsType[exit](err)
	switch {
	case err == nil || alreadyPrinted:
		return code
	case !started:
		fmt.Fprintf(stderr, "%v\nSee `%s --help`.\n", err, command.CommandPath())
		return exitBadInput
	case errors.Is(err, problem.ErrInvalid):
		printSafe(stderr, "%v\n", err)
		return exitBadInput
	default:
		printSafe(stderr, "error: %v\n", err)
		return exitFailed
	}
}

// printSafe prints without control characters, so that text from Git or Azure cannot manipulate the terminal.
func printSafe(w io.Writer, format string, args ...any) {
	fmt.Fprint(w, redact.Printable(fmt.Sprintf(format, args...)))
}
