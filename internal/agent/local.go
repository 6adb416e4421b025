package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentsecret"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Render returns what a sync would send for a local file or folder. It reads no secret, and uses no network.
// A parameter without a value is among the warnings.
func Render(ctx context.Context, path string, files agentspec.Files) ([]*armtemplate.Deployment, problem.List, error) {
	// An object suits both secure types.
	deployments, warnings, err := loadLocal(ctx, path, files, func(agentspec.Secret) (string, error) { return `{"unread":true}`, nil })
	for _, d := range traced(deployments) {
		warnings = slices.Concat(warnings, d.Missing, d.secretsInNames(), d.Warnings)
	}
	return deployments, warnings, err
}

// Compare asks ARM, with the caller's own identity, what a local file or folder would change.
func Compare(ctx context.Context, path string, files agentspec.Files, target agentspec.Target) (*Diff, error) {
	if err := target.Normalise(); err != nil {
		return nil, err
	}
	azure, err := arm.NewClient()
	if err != nil {
		return nil, err
	}
	secrets := newSecretReader(azure)
	bound, _, err := loadLocal(ctx, path, files, func(s agentspec.Secret) (string, error) { return secrets.read(ctx, s) })
	deployments := traced(bound)
	if err == nil {
		err = deployable(target, deployments)
	}
	if err != nil {
		return nil, err
	}
	diff := &Diff{Time: time.Now().UTC(), Resources: whatif.Diff{}}
	for _, d := range deployments {
		// Without the agent's state, nothing says where earlier templates put their secrets.
		resources, err := predict(ctx, azure, target, replacing{deployment: d, livePlaces: agentsecret.Usual()}, nil)
		if diff.Resources = append(diff.Resources, resources...); err != nil {
			diff.Errors = append(diff.Errors, redact.Mask(d.Source+": "+err.Error(), d.Secrets()))
		}
	}
	return diff, nil
}

func loadLocal(ctx context.Context, path string, files agentspec.Files, read func(agentspec.Secret) (string, error)) ([]*armtemplate.Deployment, problem.List, error) {
	if err := files.Check(); err != nil {
		return nil, nil, err
	}
	root, below, err := checkoutOf(path)
	if err != nil {
		return nil, nil, err
	}
	templates, warnings, err := armtemplate.Load(ctx, root, below, files.Options)
	if err != nil {
		return nil, nil, err
	}
	given, err := parameters(files, read)
	if err != nil {
		return nil, nil, err
	}
	deployments, err := armtemplate.Bind(templates, given)
	return deployments, warnings, err
}

// checkoutOf returns the Git working copy that a path is in, and the path from there. Outside of one, the
// path's own folder serves.
func checkoutOf(path string) (root, below string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", "", problem.List{{File: path, Message: "there is no such file or folder; correct the path"}}
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", "", err
	}
	if root = path; !info.IsDir() {
		root = filepath.Dir(path)
	}
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			root = dir
			break
		}
	}
	below, err = filepath.Rel(root, path)
	return root, below, err
}
