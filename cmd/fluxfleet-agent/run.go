package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/web"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func runCommand() *cobra.Command {
	var spec config.Spec
	var httpOptions httpauth.Options
	var level slog.Level
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep an environment in sync with Git, and serve the status page and the API",
		Long: `At each interval the agent checks for a new commit. It deploys the templates that changed, in the order of
their paths, and waits until their apps are healthy. With --prune it then deletes the apps that were removed
from Git.

A SECRET is the URL of a Key Vault secret, file:PATH or env:NAME. It is read again at each sync.`,
		Example: `  echo "me operator,approver $(openssl rand -hex 24)" > users
  fluxfleet-agent run --repository https://github.com/acme/apps --path shop \
    --resource-group /subscriptions/ID/resourceGroups/shop --state ./state --users users`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var problems problem.List
			problems.Include(nil, spec.Normalise())
			if httpOptions.Users == "" {
				problems.Add(problem.Path{"--users"}, "the page and the API need sign-in; give a file with lines of NAME ROLE[,ROLE] TOKEN")
			}
			if len(problems) > 0 {
				return problems
			}
			log := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			return serve(cmd.Context(), spec, httpOptions, log.With("environment", spec.Name))
		},
	}
	cmd.Flags().SortFlags = false
	spec.AddFlags(cmd.Flags())
	httpOptions.AddFlags(cmd.Flags())
	cmd.Flags().TextVar(&level, "log-level", slog.LevelInfo, "the minimum `level` to log: debug, info, warn or error")
	return cmd
}

func serve(ctx context.Context, spec config.Spec, httpOptions httpauth.Options, log *slog.Logger) error {
	a, err := agent.New(spec, log)
	if err != nil {
		return err
	}
	server, err := httpauth.Listen(httpOptions)
	if err != nil {
		return err
	}
	log.Info("listening", "url", server.URL(), "repository", spec.Repository, "ref", spec.Ref())
	ctx, stop := context.WithCancel(ctx)
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer stop()
	syncing.Go(func() { a.Run(ctx) })
	return server.Serve(ctx, web.Handler(a, server.Identify))
}
