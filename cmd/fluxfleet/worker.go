package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/automation/temporal"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func (a *app) workerCommand() *cobra.Command {
	var options temporal.WorkerOptions
	command := &cobra.Command{
		Use:   "worker --temporal ADDRESS",
		Short: "Run a Temporal worker that updates clusters, until interrupted",
		Long: `Poll one task queue. Every fleet needs a worker on its own queue, and one on each queue that a cluster
sets as its taskQueue. A worker needs the fleet file, its backend, and the secrets and credentials
of its clusters.`,
		Example: `  fluxfleet worker --temporal temporal.example.com:7233
  fluxfleet worker --temporal temporal.example.com:7233 --task-queue factory`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.temporal == "" {
				return badInput("a worker needs a Temporal server; add --temporal HOST:PORT")
			}
			f, err := fleet.Load(a.file)
			if err != nil {
				return err
			}
			queues := f.TaskQueues()
			if options.TaskQueue != "" && !slices.Contains(queues, options.TaskQueue) {
				return badInput("--task-queue: no cluster uses the task queue %q; %s", options.TaskQueue, problem.Suggest(options.TaskQueue, queues))
			}
			c, err := a.dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			driverOptions, release, err := a.localOptions()
			if err != nil {
				return err
			}
			defer release()
			driver, err := rollout.Open(cmd.Context(), f, driverOptions)
			if err != nil {
				return err
			}
			defer driver.Close()
			worker := temporal.NewWorker(c, driver, options)
			if err := worker.Start(); err != nil {
				return err
			}
			defer worker.Stop()
			fmt.Fprintln(a.stdout, "Polling the task queue", cmp.Or(options.TaskQueue, temporal.FleetQueue(f.Name)))
			<-cmd.Context().Done()
			return nil
		},
	}
	a.temporalFlag(command)
	command.Flags().StringVar(&options.TaskQueue, "task-queue", "", "the task `QUEUE` to poll; the default is the fleet's own")
	command.Flags().IntVar(&options.Concurrency, "concurrency", 0, "the maximum number of steps to execute at once; by default only the waves' concurrency limits it")
	return command
}
