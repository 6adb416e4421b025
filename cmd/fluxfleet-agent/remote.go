package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/internal/agent/web"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	urlVariable   = "FLUXFLEET_AGENT_URL"
	tokenVariable = "FLUXFLEET_AGENT_TOKEN"
)

// remote holds the flags of a command that talks to a running agent.
type remote struct {
	url  string
	json bool
}

func (r *remote) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.url, "url", "", "the agent's `address` (default $"+urlVariable+", or http://127.0.0.1:8080). The token is $"+tokenVariable)
	cmd.Flags().FuncP("output", "o", "the output `format`: text or json", func(format string) error {
		r.json = format == "json"
		if format != "json" && format != "text" {
			return errors.New("use text or json")
		}
		return nil
	})
}

func (r *remote) client() (*web.Client, error) {
	if os.Getenv(tokenVariable) == "" {
		return nil, problem.Errorf("%s is not set; set it to your token from the agent's --users file", tokenVariable)
	}
	return web.NewClient(cmp.Or(r.url, os.Getenv(urlVariable), "http://127.0.0.1:8080"), os.Getenv(tokenVariable))
}
