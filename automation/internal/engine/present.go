package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
)

// Version implements Pulumi.
func (*CLI) Version() (string, error) {
	if _, err := exec.LookPath("pulumi"); err != nil {
		return "", nil //nolint:nilerr // one is installed at first need
	}
	stock, err := auto.NewPulumiCommand(nil)
	if err != nil {
		return "", fmt.Errorf("%w; upgrade it, or take it off PATH", err)
	}
	return stock.Version().String(), nil
}

// HasPlugin implements Pulumi. It looks on PATH, and in Pulumi's own folder.
func (*CLI) HasPlugin(name, version string) bool {
	if _, err := exec.LookPath("pulumi-resource-" + name); err == nil {
		return true
	}
	dir, err := workspace.GetPluginDir()
	if err == nil {
		_, err = os.Stat(filepath.Join(dir, "resource-"+name+"-v"+version))
	}
	return err == nil
}

func (e *project) Ping(ctx context.Context) error {
	return e.inWorkspace(ctx, nil, func(w auto.Workspace) error {
		if _, err := run(ctx, w, "stack", "ls"); err != nil {
			return fmt.Errorf("%w; sign in to it, or correct backend", err)
		}
		return nil
	})
}
