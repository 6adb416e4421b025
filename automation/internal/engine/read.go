package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
)

func (e *project) Resources(ctx context.Context, stack string) ([]Resource, error) {
	var export struct {
		Deployment struct{ Resources []Resource }
	}
	err := e.readJSON(ctx, &export, "stack", "export", "--stack", e.fullName(stack))
	return export.Deployment.Resources, err
}

func (e *project) PlainOutputs(ctx context.Context, stack string) (Outputs, error) {
	resources, err := e.Resources(ctx, stack)
	for _, r := range resources {
		if r.Type != string(resource.RootStackType) {
			continue
		}
		for name, value := range r.Outputs {
			if bytes.Contains(value, []byte(sig.Secret)) {
				r.Outputs[name] = nil
			}
		}
		return r.Outputs, nil
	}
	return Outputs{}, err
}

func (e *project) SecretOutputs(ctx context.Context, stack string) (outputs Outputs, err error) {
	err = e.readJSON(ctx, &outputs, "stack", "output", "--stack", e.fullName(stack), "--json", "--show-secrets")
	return outputs, err
}

// readJSON runs a command, and decodes its output.
func (e *project) readJSON(ctx context.Context, into any, args ...string) error {
	return e.inWorkspace(ctx, nil, func(w auto.Workspace) error {
		stdout, err := run(ctx, w, args...)
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(stdout), into)
	})
}

func (e *project) KeyURL(ctx context.Context, stack string) (string, error) {
	var export struct {
		Deployment struct {
			Provider struct {
				Type  string
				State struct{ URL string }
			} `json:"secrets_providers"`
		}
	}
	if err := e.readJSON(ctx, &export, "stack", "export", "--stack", e.fullName(stack)); err != nil {
		return "", err
	}
	if export.Deployment.Provider.Type != "cloud" {
		return "", nil
	}
	return export.Deployment.Provider.State.URL, nil
}

func (e *project) Ping(ctx context.Context) error {
	err := e.inWorkspace(ctx, nil, func(w auto.Workspace) error {
		// `stack ls` would read every stack, and `whoami` answers from a cache.
		if _, err := run(ctx, w, "stack", "export", "--stack", "fluxfleet.ping"); err != nil && !errors.Is(err, ErrNoStack) {
			return fmt.Errorf("%w; sign in to the backend, or correct backend in the fleet file", err)
		}
		return nil
	})
	if err != nil || e.config.Organization == "" {
		return err
	}
	return e.checkMembership(ctx)
}

// checkMembership fails if the caller cannot see the organization, whose stacks would then all seem to be missing.
func (e *project) checkMembership(ctx context.Context) error {
	var caller struct {
		User             string
		Organizations    []string
		TokenInformation struct{ Organization string }
	}
	if err := e.readJSON(ctx, &caller, "whoami", "--json"); err != nil {
		return err
	}
	owners := append(caller.Organizations, caller.User, caller.TokenInformation.Organization)
	if !slices.ContainsFunc(owners, func(owner string) bool { return strings.EqualFold(owner, e.config.Organization) }) {
		return fmt.Errorf("the Pulumi user %s is not a member of the organization %s; sign in as a member, or correct organization in the fleet file",
			caller.User, e.config.Organization)
	}
	return nil
}
