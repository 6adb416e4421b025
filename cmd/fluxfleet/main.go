// Command fluxfleet puts Flux on a fleet of clusters, and rolls each change across them wave by wave.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/automation/temporal"
	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	exitFailed   = 1
	exitBadInput = 2
	exitWaiting  = 3
)

func main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		restore() // a second signal then ends the process
		fmt.Fprintln(os.Stderr, "stopping once the operations in flight have finished; interrupt again to stop at once")
	})
	scratch.Sweep()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// app is what the commands share.
type app struct {
	file           string
	format         format
	temporal       string
	stdin          io.Reader
	stdout, stderr io.Writer
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{format: "text", stdin: stdin, stdout: stdout, stderr: stderr}
	root, started := a.rootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !started:
		fmt.Fprintf(stderr, "%v\nSee `%s --help`.\n", err, command.CommandPath())
		return exitBadInput
	case errors.Is(err, fleet.ErrInvalid):
		fmt.Fprintln(stderr, redact.Printable(err.Error()))
		return exitBadInput
	case errors.Is(err, rollout.ErrWaiting):
		fmt.Fprintln(stderr, redact.Printable(err.Error()))
		return exitWaiting
	default:
		fmt.Fprintln(stderr, "error:", redact.Printable(err.Error()))
		return exitFailed
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fluxfleet",
		Short: "Put Flux on a fleet of clusters, and roll changes across them wave by wave",
		Long: `fluxfleet puts Flux on a fleet of clusters, hands it your stacks' outputs as values, and rolls
each change across the fleet wave by wave.

Results go to standard output, and progress to standard error.
Exit codes: 0 done, 1 failed, 2 bad input, 3 waiting for a person.`,
		Example: `  fluxfleet init --git https://github.com/acme/platform
  fluxfleet plan
  fluxfleet rollout`,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&a.file, "file", "f", "fleet.yaml", "the fleet file")
	root.PersistentFlags().VarP(&a.format, "output", "o", "the form of the result: text or json, or for plan also markdown")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Set up:", a.initCommand(), a.importCommand(), a.validateCommand(), a.doctorCommand(), a.renderCommand(), a.schemaCommand())
	group("Roll out:", a.planCommand(), a.rolloutCommand(), a.statusCommand(), a.historyCommand(), a.driftCommand(), a.destroyCommand())
	group("Steer:", append(a.steeringCommands(), a.rollbackCommand())...)
	group("Serve:", a.serveCommand(), a.workerCommand())
	root.AddCommand(a.versionCommand())
	a.complete(root)
	return root
}

// load returns a fleet that has mistakes too, since every use of it reports them, with any more.
func (a *app) load() (*fleet.Fleet, error) {
	f, err := fleet.Load(a.file)
	if _, statErr := os.Stat(a.file); errors.Is(statErr, fs.ErrNotExist) {
		return nil, badInput("there is no file %s; write one with `fluxfleet init`, or name another with -f", a.file)
	} else if f == nil {
		return nil, err
	}
	return f, nil
}

func (a *app) withDriver(run func(*cobra.Command, *rollout.Driver, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		f, err := a.load()
		if err != nil {
			return err
		}
		options, disconnect, err := a.driverOptions(cmd.Context())
		if err != nil {
			return cmp.Or(f.Validate(), err)
		}
		defer disconnect()
		driver, err := rollout.Open(cmd.Context(), f, options)
		if err != nil {
			return cmp.Or(f.Validate(), err)
		}
		return cmp.Or(run(cmd, driver, args), driver.Close())
	}
}

func (a *app) localOptions() rollout.Options {
	return rollout.Options{OnEvent: a.showEvent, Actor: os.Getenv("FLUXFLEET_ACTOR"), GateOutput: a.stderr}
}

// driverOptions connects to Temporal, if a flag names it.
func (a *app) driverOptions(ctx context.Context) (options rollout.Options, disconnect func(), err error) {
	if options = a.localOptions(); a.temporal == "" {
		return options, func() {}, nil
	}
	c, err := a.dialTemporal(ctx)
	if err != nil {
		return options, nil, err
	}
	options.Executor = temporal.NewExecutor(c)
	return options, c.Close, nil
}

func badInput(format string, args ...any) error { return problem.Errorf(format, args...) }
