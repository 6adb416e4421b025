package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/sdk/v3"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"

	"github.com/fluxfleet/fluxfleet/internal/process"
)

// CLI is the pulumi program: the one on PATH, or else one that is installed at first need. The zero
// value is ready for use.
type CLI struct {
	mu        sync.Mutex
	path      string
	version   semver.Version
	installed map[string]string // providers' versions
}

func (c *CLI) command(ctx context.Context, config Config) (command, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.path == "" {
		path, stock, err := find(ctx)
		if err != nil {
			return command{}, fmt.Errorf("no usable Pulumi CLI: %w; install it from https://www.pulumi.com/docs/install/", err)
		}
		c.path, c.version, c.installed = path, stock.Version(), map[string]string{}
	}
	return command{c.path, c.version, environment(config), config.Grace}, nil
}

// Warm asks a pulumi on PATH for its version now, so that the first operation need not. It installs nothing.
func (c *CLI) Warm(ctx context.Context) {
	if _, err := exec.LookPath("pulumi"); err == nil {
		_, _ = c.command(ctx, Config{}) // that operation reports a failure
	}
}

func find(ctx context.Context) (path string, stock auto.PulumiCommand, err error) {
	if path, err = exec.LookPath("pulumi"); err == nil {
		stock, err = auto.NewPulumiCommand(nil)
		return path, stock, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", nil, err
	}
	root := filepath.Join(home, ".pulumi", "versions", sdk.Version.String())
	stock, err = auto.InstallPulumiCommand(ctx, &auto.PulumiCommandOptions{Root: root})
	return filepath.Join(root, "bin", "pulumi"), stock, err
}

func environment(config Config) []string {
	// One of these could make an outage drop resources from the state.
	unwanted := []string{"PULUMI_K8S_", "PULUMI_STACK="}
	if config.PassphraseFile != "" {
		unwanted = append(unwanted, "PULUMI_CONFIG_PASSPHRASE")
	}
	env := slices.DeleteFunc(config.Env.List(), func(entry string) bool {
		return slices.ContainsFunc(unwanted, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	// After each new CRD, the provider fetches the cluster's whole OpenAPI document for whatever it starts
	// next. So an install is quickest if all starts at once. A user's own setting comes later, and wins.
	env = slices.Insert(env, 0, "PULUMI_PARALLEL=64")
	if config.PassphraseFile != "" {
		env = append(env, "PULUMI_CONFIG_PASSPHRASE_FILE="+config.PassphraseFile)
	}
	return append(env,
		"PULUMI_BACKEND_URL="+config.Backend,
		ownerVariable+"="+config.Owner,
		"PULUMI_AUTOMATION_API=true",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		// The stack's settings file goes with each workspace. Without this, so would its key.
		"PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER=true")
}

// command is our auto.PulumiCommand. The stock one shares the terminal's signals, kills after ten
// seconds, and starts five processes for one update.
type command struct {
	path    string
	version semver.Version
	env     []string
	grace   time.Duration
}

func (c command) Version() semver.Version { return c.version }

func (c command) Run(ctx context.Context, dir string, stdin io.Reader, out, errOut []io.Writer, env []string, args ...string) (string, string, int, error) {
	if answer, needless := skipped(args); needless {
		return answer, "", 0, nil
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.path, append([]string{"--non-interactive"}, args...)...)
	// The Kubernetes provider leaves a copy of its kubeconfig among its temporary files.
	cmd.Dir, cmd.Env, cmd.Stdin = dir, slices.Concat(c.env, env, []string{"TMPDIR=" + dir, "TMP=" + dir}), stdin
	cmd.Stdout, cmd.Stderr = io.MultiWriter(append(out, &stdout)...), io.MultiWriter(append(errOut, &stderr)...)
	// Pulumi stops in good order at the first interrupt and at once at the second, so it must get
	// only ours.
	cmd.SysProcAttr = ownProcessGroup()
	cmd.Cancel = func() error {
		if !errors.Is(context.Cause(ctx), ErrTimeout) {
			return interrupt(cmd.Process)
		}
		// It would wait for the very request that hangs. Its providers must not finish that later.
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

// skipped answers the commands that the Automation API puts around an update, whose results we do
// not use. Our own reads name the stack first, and so do not match.
func skipped(args []string) (answer string, needless bool) {
	switch line := strings.Join(args, " "); {
	case strings.HasPrefix(line, "stack select "):
		return "", true
	case strings.HasPrefix(line, "stack output --json "):
		return "{}", true
	case strings.HasPrefix(line, "stack history --json "):
		return "[]", true
	}
	return "", false
}

type exitError struct {
	error
	stderr string
}

func (e *exitError) Unwrap() error { return e.error }
