package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Render returns the deployments that a sync would send for a local file or folder. It reads no secret and
// makes no network request. A parameter without a value is returned as a warning.
func Render(ctx context.Context, path string, files config.Files) ([]*armtemplate.Deployment, problem.List, error) {
	// A JSON object is a valid value for both securestring and secureObject.
	placeholder := func(config.Secret) (string, error) { return `{"unread":true}`, nil }
	deployments, warnings, err := loadLocal(ctx, path, files, placeholder)
	for _, d := range traceSecrets(deployments) {
		warnings = slices.Concat(warnings, d.Missing, d.secretsInNames(), d.Warnings)
	}
	return deployments, warnings, err
}

// Compare runs ARM's what-if for a local file or folder, with the caller's own Azure identity.
func Compare(ctx context.Context, path string, files config.Files, target config.Target) (*Diff, error) {
	if err := target.Normalise(); err != nil {
		return nil, err
	}
	azure, err := armops.NewClient()
	if err != nil {
		return nil, err
	}
	secrets := newSecretReader(azure.Credential())
	bound, _, err := loadLocal(ctx, path, files, func(s config.Secret) (string, error) { return secrets.read(ctx, s) })
	if err != nil {
		return nil, err
	}
	deployments := traceSecrets(bound)
	if err := checkDeployable(target, deployments); err != nil {
		return nil, err
	}
	diff := &Diff{Time: time.Now().UTC(), Resources: whatif.Diff{}}
	for _, d := range deployments {
		// Without the agent's state, it is not known where earlier templates put their secrets.
		source := diffSource{deployment: d, livePlaces: secrettrace.CommonPlaces()}
		resources, err := runWhatIf(ctx, azure, target, source, nil)
		if err != nil {
			diff.Errors = append(diff.Errors, redact.Mask(d.Source+": "+err.Error(), d.Secrets()))
		}
		diff.Resources = append(diff.Resources, resources...)
	}
	return diff, nil
}

func loadLocal(ctx context.Context, path string, files config.Files, read func(config.Secret) (string, error)) ([]*armtemplate.Deployment, problem.List, error) {
	if err := files.Check(); err != nil {
		return nil, nil, err
	}
	root, relative, err := findWorkingCopy(path)
	if err != nil {
		return nil, nil, err
	}
	templates, warnings, err := armtemplate.Load(ctx, root, relative, files.Options)
	if err != nil {
		return nil, nil, err
	}
	overrides, err := parameterOverrides(files, read)
	if err != nil {
		return nil, nil, err
	}
	deployments, err := armtemplate.Bind(templates, overrides)
	return deployments, warnings, err
}

// findWorkingCopy returns the root of the Git working copy that contains a path, and the path relative to that
// root. Outside a working copy, the root is the path's own folder.
func findWorkingCopy(path string) (root, relative string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", "", problem.List{{File: path, Message: "there is no such file or folder; correct the path"}}
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return "", "", err
	}
	root = path
	if !info.IsDir() {
		root = filepath.Dir(path)
	}
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			root = dir
			break
		}
	}
	relative, err = filepath.Rel(root, path)
	return root, relative, err
}
