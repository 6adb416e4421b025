package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/automation/temporal"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// load reads the fleet file. It returns an invalid fleet without an error, because every operation
// reports the fleet's problems together with any that it finds itself.
func (a *app) load() (*fleet.Fleet, error) {
	if _, err := os.Stat(a.file); errors.Is(err, fs.ErrNotExist) {
		return nil, badInput("there is no file %s; write one with `fluxfleet init`, or name another with -f", a.file)
	}
	return fleet.LoadReadOnly(a.file)
}

// loadOffline is load with the clusters of the files under clustersFrom. It says which lists it has left out.
func (a *app) loadOffline(ctx context.Context) (*fleet.Fleet, error) {
	f, err := a.load()
	if err != nil {
		return nil, err
	}
	f, err = f.Discover(ctx, stacks.Sources{Dir: f.Dir})
	if err != nil {
		return nil, err
	}
	for _, list := range f.UnreadLists() {
		fmt.Fprintf(a.stderr, "The clusters in the %s are left out, since this command reads no stack. `fluxfleet plan` checks them.\n", list)
	}
	return f, nil
}

// withDriver returns a cobra RunE function that opens a driver for the fleet file, calls run, and closes it.
func (a *app) withDriver(run func(*cobra.Command, *rollout.Driver, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		f, err := a.load()
		if err != nil {
			return err
		}
		options, release, err := a.driverOptions(cmd.Context())
		if err != nil {
			return preferFleetProblems(f, err)
		}
		defer release()
		options.OnEvent = func(e rollout.Event) {
			isAboutOtherRun := e.Kind == fleet.EventRunSuperseded || e.Kind == fleet.EventRunAborted
			if e.Run != "" && !isAboutOtherRun {
				a.ownRun.Store(e.Run)
			}
			a.failures.showEvent(a.stderr, e)
		}
		driver, err := rollout.Open(cmd.Context(), f, options)
		if err != nil {
			return preferFleetProblems(f, err)
		}
		runErr := run(cmd, driver, args)
		closeErr := driver.Close()
		if runErr != nil {
			return runErr
		}
		return closeErr
	}
}

// preferFleetProblems returns the problems of an invalid fleet, which may be what caused err, and otherwise err.
func preferFleetProblems(f *fleet.Fleet, err error) error {
	if problems := f.Validate(); problems != nil {
		return problems
	}
	return err
}

// localOptions returns the options of a driver that executes steps in this process. The caller calls
// release after it has closed the driver.
func (a *app) localOptions() (_ rollout.Options, release func(), _ error) {
	gateOutput, drain, err := a.stderr.SubprocessOutput()
	if err != nil {
		return rollout.Options{}, nil, fmt.Errorf("cannot open a pipe for the output of gate commands: %w", err)
	}
	return rollout.Options{OnEvent: a.stderr.Event, Actor: os.Getenv("FLUXFLEET_ACTOR"), GateOutput: gateOutput}, drain, nil
}

// driverOptions is like localOptions, but hands runs to Temporal if --temporal is set.
func (a *app) driverOptions(ctx context.Context) (_ rollout.Options, release func(), _ error) {
	options, releaseLocal, err := a.localOptions()
	if err != nil || a.temporal == "" {
		return options, releaseLocal, err
	}
	c, err := a.dialTemporal(ctx)
	if err != nil {
		releaseLocal()
		return rollout.Options{}, nil, err
	}
	options.Executor = temporal.NewExecutor(c)
	release = func() {
		c.Close()
		releaseLocal()
	}
	return options, release, nil
}
