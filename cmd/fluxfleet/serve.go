package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/portal"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/httpauth"
)

func (a *app) serveCommand() *cobra.Command {
	var listening httpauth.Options
	var watch bool
	var interval time.Duration
	command := &cobra.Command{
		Use:   "serve [FILE...]",
		Short: "Serve the web portal and its JSON API for one or more fleets",
		Long: `Serve the fleet file, or the files given as arguments, until interrupted. The server executes runs, and
resumes any run that was left unfinished. By default it listens on loopback, without authentication.`,
		Example: `  fluxfleet serve --watch
  fluxfleet serve --listen :8080 --users users.txt --host deploy.example.com shop.yaml data.yaml`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if !watch {
				interval = 0
			} else if interval < time.Second {
				return badInput("--interval: sources would be polled too often; use 1s or more")
			}
			if len(files) == 0 {
				files = []string{a.file}
			}
			server, err := httpauth.Listen(listening)
			if err != nil {
				return err
			}
			defer server.Close()
			return a.serve(cmd.Context(), server, files, interval)
		},
	}
	listening.AddFlags(command.Flags())
	command.Flags().BoolVar(&watch, "watch", false, "start a run when a tracked branch, the fleet file or a referenced stack changes")
	command.Flags().DurationVar(&interval, "interval", 30*time.Second, "how often --watch checks for changes")
	a.temporalFlag(command)
	return command
}

func (a *app) serve(ctx context.Context, server *httpauth.Server, files []string, watch time.Duration) error {
	options, release, err := a.driverOptions(ctx)
	if err != nil {
		return err
	}
	defer release()
	log := slog.New(slog.NewTextHandler(a.stderr, nil))
	p := portal.New(portal.Options{Log: log, Identify: func(r *http.Request, _ string) (portal.Identity, bool) {
		caller, known := server.Identify(r)
		identity := portal.Identity{Name: caller.Name}
		for _, role := range caller.Roles {
			identity.Roles = append(identity.Roles, portal.Role(role))
		}
		return identity, known
	}})
	for _, file := range files {
		options.OnEvent = func(e rollout.Event) { log.Info(e.Message, "file", file, "wave", e.Wave, "cluster", e.Cluster) }
		load := func(context.Context) (*fleet.Fleet, error) { return fleet.Load(file) }
		if err := p.Add(ctx, portal.Fleet{Load: load, Options: options, Watch: watch}); err != nil {
			closeErr := p.Close()
			return errors.Join(err, closeErr)
		}
	}
	fmt.Fprintln(a.stdout, "Serving at", server.URL())

	// The portal closes first, so that the server still answers probes while Pulumi finishes.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, p) }()
	select {
	case serveErr := <-served:
		closeErr := p.Close()
		return errors.Join(serveErr, closeErr)
	case <-ctx.Done():
		closeErr := p.Close()
		stop()
		serveErr := <-served
		return errors.Join(closeErr, serveErr)
	}
}
