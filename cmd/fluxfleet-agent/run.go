package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentweb"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func runCommand() *cobra.Command {
	var spec agentspec.Spec
	var web httpauth.Options
	var level slog.Level
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep an environment at what Git says, and serve the page and the API",
		Long: `At each interval the agent looks for a new commit. It deploys the templates that changed, in the order of
their paths, and waits until their apps are healthy. With --prune it then deletes the apps that left Git.

A SECRET is the URL of a Key Vault secret, file:PATH or env:NAME. It is read at each sync.`,
		Example: `  echo "me operator,approver $(openssl rand -hex 24)" > users
  fluxfleet-agent run --repository https://github.com/acme/apps --path shop \
    --resource-group /subscriptions/ID/resourceGroups/shop --state ./state --users users`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var problems problem.List
			if problems.Include(nil, spec.Normalise()); web.Users == "" {
				problems.Add(problem.Path{"--users"}, "the page and the API need sign-in; give a file with lines of NAME ROLE[,ROLE] TOKEN")
			}
			if len(problems) > 0 {
				return problems
			}
			log := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			return serve(cmd.Context(), spec, web, log.With("environment", spec.Name))
		},
	}
	cmd.Flags().SortFlags = false
	spec.AddFlags(cmd.Flags())
	web.AddFlags(cmd.Flags())
	cmd.Flags().TextVar(&level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	return cmd
}

func serve(ctx context.Context, spec agentspec.Spec, web httpauth.Options, log *slog.Logger) error {
	a, err := agent.New(spec, log)
	if err != nil {
		return err
	}
	server, err := httpauth.Listen(web)
	if err != nil {
		return err
	}
	log.Info("listening", "url", server.URL(), "repository", spec.Repository, "ref", spec.Ref())
	ctx, stop := context.WithCancel(ctx)
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer stop()
	syncing.Go(func() { a.Run(ctx) })
	return server.Serve(ctx, agentweb.Handler(a, server.Identify))
}
