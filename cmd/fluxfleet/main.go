// Command fluxfleet installs Flux on a fleet of clusters, and rolls each change out to them in waves.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/progress"
	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	exitFailed   = 1
	exitBadInput = 2
	exitWaiting  = 3
)

// ballastBytes is allocated and never touched. Go collects garbage whenever the heap has doubled, which for a plan's small
// heap is hundreds of times. With the ballast it collects less often, for at most this much more memory.
const ballastBytes = 64 << 20

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals) // a second signal then ends the process
	scratch.Sweep()
	ballast := make([]byte, ballastBytes)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(code)
}

// app holds the global flags and the streams that the commands share.
type app struct {
	file     string
	format   format
	temporal string

	stdin  io.Reader
	stdout io.Writer
	// stderr prints events, and keeps all other text clear of the live view.
	stderr   *progress.Printer
	failures failureLog
	// ownRun holds the ID of the run that the command works on.
	ownRun atomic.Value
}

// run executes a command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	printer := progress.NewPrinter(stderr, progress.DetectTerminal(stderr, os.Getenv))
	a := &app{format: "text", stdin: stdin, stdout: stdout, stderr: printer}
	stopNotice := context.AfterFunc(ctx, func() {
		fmt.Fprintln(printer, "stopping after the operations in progress; interrupt again to stop immediately")
	})
	defer stopNotice()

	root := a.rootCommand()
	argsAreValid := false
	root.PersistentPreRun = func(*cobra.Command, []string) { argsAreValid = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(printer)

	command, err := root.ExecuteContextC(ctx)
	if err != nil && !argsAreValid {
		fmt.Fprintf(printer, "%v\nSee `%s --help`.\n", err, command.CommandPath())
		return exitBadInput
	}
	code, message := outcome(err)
	a.failures.print(printer, message)
	return code
}

// outcome returns the exit code and the final message for a command's error.
func outcome(err error) (code int, message string) {
	switch {
	case err == nil:
		return 0, ""
	case errors.Is(err, fleet.ErrInvalid):
		return exitBadInput, err.Error()
	case errors.Is(err, rollout.ErrWaiting):
		return exitWaiting, err.Error()
	default:
		return exitFailed, "error: " + err.Error()
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fluxfleet",
		Short: "Install Flux on a fleet of clusters, and roll changes out to them in waves",
		Long: `fluxfleet installs Flux on a fleet of Kubernetes clusters, passes your Pulumi stacks' outputs to it
as values, and rolls each change out in waves. A wave must be healthy before the next one starts.

Results go to standard output, and progress and errors to standard error.
Exit codes: 0 success, 1 failure, 2 invalid input, 3 waiting (for an approval, a window or a freeze, for example).`,
		Example: `  fluxfleet init --git https://github.com/acme/platform
  fluxfleet plan
  fluxfleet rollout`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&a.file, "file", "f", "fleet.yaml", "the fleet file")
	root.PersistentFlags().VarP(&a.format, "output", "o", "the output format: text, json or markdown (plan only)")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Set up:", a.initCommand(), a.importCommand(), a.validateCommand(), a.doctorCommand(), a.renderCommand(), a.schemaCommand())
	group("Roll out:", a.planCommand(), a.rolloutCommand(), a.statusCommand(), a.historyCommand(), a.driftCommand(), a.destroyCommand())
	group("Control a run:", append(a.controlCommands(), a.rollbackCommand(), a.freezeCommand(), a.unfreezeCommand())...)
	group("Serve:", a.serveCommand(), a.workerCommand())
	root.AddCommand(a.versionCommand())
	a.registerCompletions(root)
	return root
}

func badInput(format string, args ...any) error { return problem.Errorf(format, args...) }
