package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/sdk/v3"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
)

// HasPlugin implements Pulumi. It searches PATH and Pulumi's plugin folder.
func (*CLI) HasPlugin(name, version string) bool {
	if isPluginOnPath(name) {
		return true
	}
	dir, err := workspace.GetPluginDir()
	if err != nil {
		return false
	}
	_, err = os.Stat(filepath.Join(dir, "resource-"+name+"-v"+version))
	return err == nil
}

// Warm implements Pulumi. It asks the pulumi on PATH for its version, so that the first operation need not.
func (c *CLI) Warm(ctx context.Context) {
	if _, err := exec.LookPath("pulumi"); err == nil {
		_, _ = c.command(ctx, Config{}) // the first operation reports a failure
	}
}

// findOrInstall returns the pulumi on PATH or, if there is none, installs the SDK's version in the user's home.
func findOrInstall(ctx context.Context) (path string, version semver.Version, err error) {
	path, err = exec.LookPath("pulumi")
	if err == nil {
		version, err = usableVersion(path)
		return path, version, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", version, err
	}
	root := filepath.Join(home, ".pulumi", "versions", sdk.Version.String())
	installed, err := auto.InstallPulumiCommand(ctx, &auto.PulumiCommandOptions{Root: root})
	if err != nil {
		return "", version, fmt.Errorf("%w; install it from https://www.pulumi.com/docs/install/", err)
	}
	return filepath.Join(root, "bin", "pulumi"), installed.Version(), nil
}

// installPlugin installs a provider once. If that were left to Pulumi, parallel updates would race to install it.
func (c *CLI) installPlugin(ctx context.Context, w auto.Workspace, name, version string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isPluginOnPath(name) || c.pluginVersions[name] == version {
		return nil
	}
	if _, err := run(ctx, w, "plugin", "install", "resource", name, version); err != nil {
		return fmt.Errorf("cannot install Pulumi's %s provider: %w", name, err)
	}
	c.pluginVersions[name] = version
	return nil
}

func isPluginOnPath(name string) bool {
	_, err := exec.LookPath("pulumi-resource-" + name)
	return err == nil
}
