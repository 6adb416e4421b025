package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// project is the Engine that runs the Pulumi CLI.
type project struct {
	config Config
	cli    *CLI
}

// Project implements Pulumi. It starts no process.
func (c *CLI) Project(config Config) Engine { return &project{config: config, cli: c} }

// fullName returns the name by which the CLI finds a stack. A name that has an organization is left as it is.
func (e *project) fullName(stack string) string {
	if e.config.Organization == "" || strings.Contains(stack, "/") {
		return stack
	}
	return e.config.Organization + "/" + e.config.Project + "/" + stack
}

// with returns a copy of the engine with more variables.
func (e *project) with(env environ.Vars) *project {
	extended := *e
	extended.config.Env = e.config.Env.Clone()
	maps.Copy(extended.config.Env, env)
	return &extended
}

func (e *project) Up(ctx context.Context, u Update) (changed bool, err error) {
	u.Stack = e.fullName(u.Stack)
	prepared := startPreparation(u.Prepare)
	tuned := e.with(u.Env)
	if u.SkipCheckpoints {
		tuned.config.Env[SkipCheckpointsVariable] = "true"
	}
	err = tuned.inWorkspace(ctx, prepared.before(u.Program), func(w auto.Workspace) (err error) {
		for name, version := range u.Plugins {
			if err := e.cli.installPlugin(ctx, w, name, version); err != nil {
				return err
			}
		}
		ctx, stop := prepared.thenTimeout(ctx, cmp.Or(u.Timeout, defaultTimeout))
		defer stop()
		changed, err = e.recoverAndUp(ctx, w, u)
		return err
	})
	if errors.Is(err, ErrTimeout) {
		// The process that was killed has left its lock. If that stays, the next update reports it.
		_ = e.Unlock(ctx, u.Stack)
	}
	if prepareErr := prepared.wait(); prepareErr != nil {
		return false, prepareErr
	}
	return changed, err
}

// recoverAndUp updates a stack. If necessary, it first cleans up after a crash, or creates the stack.
func (e *project) recoverAndUp(ctx context.Context, w auto.Workspace, u Update) (changed bool, err error) {
	if u.Recover {
		dropped, err := dropPendingOperations(ctx, w, u.Stack)
		if err != nil && !errors.Is(err, ErrNoStack) {
			return false, err
		}
		if dropped {
			u.Refresh = true
		}
	}
	err = retryIfLocksAreStale(ctx, w, u.Stack, func() (err error) {
		changed, err = up(ctx, w, u)
		return err
	})
	if !errors.Is(err, ErrNoStack) || !u.Create {
		return changed, err
	}
	if err := e.create(ctx, w, u.Stack); err != nil {
		return false, err
	}
	return up(ctx, w, u)
}

func (e *project) Preview(ctx context.Context, u Update) (changes bool, err error) {
	ctx, cancel := withTimeout(ctx, cmp.Or(u.Timeout, defaultTimeout))
	defer cancel()
	err = e.with(u.Env).inWorkspace(ctx, u.Program, func(w auto.Workspace) error {
		stack, err := auto.SelectStack(ctx, e.fullName(u.Stack), w)
		if err != nil {
			return err
		}
		stream := make(chan events.EngineEvent)
		outcome := collectEvents(stream, func() {
			_, err = stack.Preview(ctx, optpreview.EventStreams(stream), optpreview.Color("never"), optpreview.SuppressProgress())
		})
		changes = outcome.changed
		return outcome.classify(ctx, err)
	})
	return changes, err
}

const (
	defaultTimeout = time.Hour
	// commandTimeout limits a command that only reads or writes a stack's state, or installs a provider.
	commandTimeout = 15 * time.Minute
)

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
}

func timeoutError(timeout time.Duration) error { return fmt.Errorf("%w after %s", ErrTimeout, timeout) }

func (e *project) PrecreateStack(ctx context.Context, stack string) {
	_ = e.inWorkspace(ctx, nil, func(w auto.Workspace) error { return e.create(ctx, w, stack) })
}

func (e *project) create(ctx context.Context, w auto.Workspace, stack string) error {
	args := []string{"stack", "init", e.fullName(stack), "--no-select"}
	if e.config.SecretsProvider != "" {
		args = append(args, "--secrets-provider", e.config.SecretsProvider)
	}
	_, err := run(ctx, w, args...)
	return err
}

func up(ctx context.Context, w auto.Workspace, u Update) (changed bool, err error) {
	stack, err := auto.SelectStack(ctx, u.Stack, w)
	if err != nil {
		return false, err
	}
	stream := make(chan events.EngineEvent)
	options := []optup.Option{optup.EventStreams(stream), optup.Color("never"), optup.SuppressProgress()}
	if u.Log != nil {
		log := &lockedWriter{w: u.Log}
		options = append(options, optup.ProgressStreams(log), optup.ErrorProgressStreams(log))
	}
	if len(u.Exclude) > 0 {
		options = append(options, optup.Exclude(u.Exclude))
	}
	if u.Refresh {
		options = append(options, optup.Refresh())
	}
	outcome := collectEvents(stream, func() { _, err = stack.Up(ctx, options...) })
	if u.Warn != nil {
		for _, warning := range outcome.warnings {
			u.Warn(warning)
		}
	}
	return outcome.changed, outcome.classify(ctx, err)
}

func (e *project) Remove(ctx context.Context, stack string) error {
	stack = e.fullName(stack)
	err := e.inWorkspace(ctx, nil, func(w auto.Workspace) error {
		return retryIfLocksAreStale(ctx, w, stack, func() error {
			_, err := run(ctx, w, "stack", "rm", "--stack", stack, "--yes", "--force")
			return err
		})
	})
	if errors.Is(err, ErrNoStack) {
		return nil
	}
	return err
}

// inWorkspace gives each operation a folder of its own, because the Automation API cannot share one safely.
func (e *project) inWorkspace(ctx context.Context, program pulumi.RunFunc, work func(auto.Workspace) error) error {
	command, err := e.cli.command(ctx, e.config)
	if err != nil {
		return err
	}
	dir, err := scratch.Dir(e.config.Owner + "-workspace")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	project := workspace.Project{Name: tokens.PackageName(e.config.Project), Runtime: workspace.NewProjectRuntimeInfo("go", nil)}
	w, err := auto.NewLocalWorkspace(ctx, auto.WorkDir(dir), auto.Project(project), auto.Program(program), auto.Pulumi(command))
	if err != nil {
		return err
	}
	return work(w)
}

// run runs a command for which the Automation API has no call, or no suitable one.
func run(ctx context.Context, w auto.Workspace, args ...string) (stdout string, err error) {
	ctx, cancel := withTimeout(ctx, commandTimeout)
	defer cancel()
	stdout, _, _, err = w.PulumiCommand().Run(ctx, w.WorkDir(), nil, nil, nil, nil, args...)
	return stdout, outcome{}.classify(ctx, err)
}

// lockedWriter lets the CLI's standard output and standard error share one writer.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
