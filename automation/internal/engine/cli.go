package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/blang/semver"

	"github.com/fluxfleet/fluxfleet/internal/process"
)

// CLI implements Pulumi with the pulumi program: the one on PATH, or else one that the first operation installs.
// The zero value is ready for use.
type CLI struct {
	mu      sync.Mutex
	path    string
	version semver.Version
	// pluginVersions holds the version of each provider that this CLI has installed.
	pluginVersions map[string]string
}

func (c *CLI) command(ctx context.Context, config Config) (command, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.path == "" {
		path, version, err := findOrInstall(ctx)
		if err != nil {
			return command{}, fmt.Errorf("no usable Pulumi CLI: %w", err)
		}
		c.path = path
		c.version = version
		c.pluginVersions = map[string]string{}
	}
	return command{path: c.path, version: c.version, env: environment(config), grace: config.Grace}, nil
}

// SkipCheckpointsVariable is the setting behind Update.SkipCheckpoints.
const SkipCheckpointsVariable = "PULUMI_SKIP_CHECKPOINTS"

// Tuning returns the variables that make Pulumi faster, and change nothing else.
func Tuning() map[string]string {
	return map[string]string{
		// After each new CRD, the provider fetches the cluster's whole OpenAPI document again for the next resource
		// that it starts. So an install is fastest if all resources start at once.
		"PULUMI_PARALLEL": "64",
		// Pulumi and its providers live for seconds, and keep most of what they allocate.
		"GOGC": "200",
	}
}

// environment returns the environment variables of a pulumi process.
func environment(config Config) []string {
	// PULUMI_K8S_DELETE_UNREACHABLE, for one, would remove resources from the state during an outage.
	unwanted := []string{"PULUMI_K8S_", "PULUMI_STACK="}
	if config.PassphraseFile != "" {
		unwanted = append(unwanted, "PULUMI_CONFIG_PASSPHRASE")
	}
	env := slices.DeleteFunc(config.Env.List(), func(entry string) bool {
		return slices.ContainsFunc(unwanted, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	for name, value := range Tuning() {
		env = slices.Insert(env, 0, name+"="+value) // a user's own setting comes later, and takes precedence
	}
	if config.PassphraseFile != "" {
		env = append(env, "PULUMI_CONFIG_PASSPHRASE_FILE="+config.PassphraseFile)
	}
	return append(env,
		"PULUMI_BACKEND_URL="+config.Backend,
		ownerVariable+"="+config.Owner,
		"PULUMI_AUTOMATION_API=true",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		// The stack's settings file is deleted with each workspace, so its secrets provider must come from the state.
		"PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER=true")
}

// command implements auto.PulumiCommand. The SDK's own implementation lets the terminal's signals reach the
// process, kills it ten seconds after a cancellation, and starts five processes for one update.
type command struct {
	path    string
	version semver.Version
	env     []string
	grace   time.Duration
}

func (c command) Version() semver.Version { return c.version }

func (c command) Run(ctx context.Context, dir string, stdin io.Reader, out, errOut []io.Writer, env []string, args ...string) (string, string, int, error) {
	if output, isSkipped := skippedOutput(args); isSkipped {
		return output, "", 0, nil
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.path, append([]string{"--non-interactive"}, args...)...)
	cmd.Dir = dir
	// Temporary files are deleted with the workspace, because the Kubernetes provider leaves a copy of its
	// kubeconfig among them.
	cmd.Env = slices.Concat(c.env, env, []string{"TMPDIR=" + dir, "TMP=" + dir})
	cmd.Stdin = stdin
	cmd.Stdout = io.MultiWriter(append(out, &stdout)...)
	cmd.Stderr = io.MultiWriter(append(errOut, &stderr)...)
	// Pulumi stops gracefully at the first interrupt and immediately at the second, so it must not get the
	// terminal's interrupt as well as ours.
	cmd.SysProcAttr = ownProcessGroup()
	cmd.Cancel = func() error {
		if !errors.Is(context.Cause(ctx), ErrTimeout) {
			return interrupt(cmd.Process)
		}
		// After an interrupt, Pulumi would wait for the request that hangs. Its providers are killed too, so
		// that they cannot complete that request later.
		defer process.KillMarked("TMPDIR=" + dir)
		return cmd.Process.Kill()
	}
	cmd.WaitDelay = c.grace
	err := cmd.Run()
	if err != nil {
		err = &exitError{err, stderr.String()}
	}
	return stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), err
}

// skippedOutput returns an empty result for the commands that the Automation API runs around an update, whose
// results are not used. This package's own reads put --stack first, and so do not match.
func skippedOutput(args []string) (output string, isSkipped bool) {
	line := strings.Join(args, " ")
	switch {
	case strings.HasPrefix(line, "stack select "):
		return "", true
	case strings.HasPrefix(line, "stack output --json "):
		return "{}", true
	case strings.HasPrefix(line, "stack history --json "):
		return "[]", true
	}
	return "", false
}

// exitError is the failure of a pulumi process, with its standard error.
type exitError struct {
	error
	stderr string
}

func (e *exitError) Unwrap() error { return e.error }
