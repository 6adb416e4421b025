package engine

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
)

func (e *project) Resources(ctx context.Context, stack string) ([]Resource, error) {
	var export struct {
		Deployment struct{ Resources []Resource }
	}
	err := e.read(ctx, &export, "stack", "export", "--stack", stack)
	return export.Deployment.Resources, err
}

func (e *project) PlainOutputs(ctx context.Context, stack string) (Outputs, error) {
	resources, err := e.Resources(ctx, stack)
	for _, r := range resources {
		if r.Type == string(resource.RootStackType) {
			for name, value := range r.Outputs {
				if bytes.Contains(value, []byte(sig.Secret)) {
					r.Outputs[name] = nil
				}
			}
			return r.Outputs, nil
		}
	}
	return Outputs{}, err
}

func (e *project) SecretOutputs(ctx context.Context, stack string) (outputs Outputs, err error) {
	err = e.read(ctx, &outputs, "stack", "output", "--stack", stack, "--json", "--show-secrets")
	return outputs, err
}

func (e *project) read(ctx context.Context, into any, args ...string) error {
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
	if err := e.read(ctx, &export, "stack", "export", "--stack", stack); err != nil || export.Deployment.Provider.Type != "cloud" {
		return "", err
	}
	return export.Deployment.Provider.State.URL, nil
}
