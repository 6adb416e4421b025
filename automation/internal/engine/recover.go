package engine

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"

	"github.com/fluxfleet/fluxfleet/internal/process"
)

// ownerVariable marks every process that an engine starts, providers too, with Config.Owner.
const ownerVariable = "FLUXFLEET_DRIVER"

func workspacePrefix(owner string) string { return "fluxfleet-" + owner + "-" }

// KillOrphans implements Pulumi.
func (*CLI) KillOrphans(owner string) {
	process.KillMarked(ownerVariable + "=" + owner)
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), workspacePrefix(owner)) {
			_ = os.RemoveAll(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}

var lockHolder = regexp.MustCompile(`created by \S+@(\S+) \(pid (\d+)\)`)

// hasOnlyDeadLocks reports whether every lock that an error lists is that of a process on this
// machine that has ended. Cancelling removes them all, and would let a second writer in beside a live one.
func hasOnlyDeadLocks(err error) bool {
	locked, isLocked := errors.AsType[lockError](err)
	holders := lockHolder.FindAllStringSubmatch(string(locked), -1)
	host, _ := os.Hostname()
	return isLocked && len(holders) > 0 && !slices.ContainsFunc(holders, func(holder []string) bool {
		pid, _ := strconv.Atoi(holder[2])
		return holder[1] != host || process.IsRunning(pid)
	})
}

// lockError is ErrLocked, with what the CLI said.
type lockError string

func (lockError) Error() string { return ErrLocked.Error() }
func (lockError) Unwrap() error { return ErrLocked }

// unlocking does something again if only dead locks stood in its way.
func unlocking(ctx context.Context, w auto.Workspace, stack string, work func() error) error {
	err := work()
	if !hasOnlyDeadLocks(err) {
		return err
	}
	if _, err := run(ctx, w, "cancel", "--stack", stack, "--yes"); err != nil {
		return err
	}
	return work()
}

func (e *project) Unlock(ctx context.Context, stack string) error {
	return e.inWorkspace(ctx, nil, func(w auto.Workspace) error {
		_, err := run(ctx, w, "cancel", "--stack", stack, "--yes")
		return err
	})
}

// dropPendingOperations forgets those that a crash left, and reports whether there were any. What
// they did is then found by a refresh, or adopted by the next create.
func dropPendingOperations(ctx context.Context, w auto.Workspace, stack string) (dropped bool, err error) {
	exported, err := run(ctx, w, "stack", "export", "--stack", stack)
	if err != nil {
		return false, err
	}
	var state struct {
		Version    int                        `json:"version"`
		Features   []string                   `json:"features,omitempty"`
		Deployment map[string]json.RawMessage `json:"deployment"`
	}
	if err := json.Unmarshal([]byte(exported), &state); err != nil || state.Deployment["pending_operations"] == nil {
		return false, err
	}
	delete(state.Deployment, "pending_operations")
	data, err := json.Marshal(state) // its secrets are still encrypted
	file := filepath.Join(w.WorkDir(), "state.json")
	if err = errors.Join(err, os.WriteFile(file, data, 0o600)); err != nil {
		return false, err
	}
	return true, unlocking(ctx, w, stack, func() error {
		_, err := run(ctx, w, "stack", "import", "--stack", stack, "--file", file)
		return err
	})
}
