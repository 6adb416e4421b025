package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
)

func (a *app) temporalFlag(command *cobra.Command) {
	command.Flags().StringVar(&a.temporal, "temporal", "", "use the Temporal server at `ADDRESS`; TEMPORAL_* variables set the namespace, API key and TLS")
}

func (a *app) dialTemporal(ctx context.Context) (client.Client, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, badInput("invalid Temporal settings: %v; correct the TEMPORAL_* variables or Temporal's configuration file", err)
	}
	options.HostPort = a.temporal
	options.Logger = log.NewStructuredLogger(slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w; give --temporal as HOST:PORT", a.temporal, err)
	}
	return c, nil
}
