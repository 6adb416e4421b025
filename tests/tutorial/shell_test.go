package tutorial

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// prologue makes a new Bash process continue the session of the previous one. It restores the exported
// variables, the functions and the directory, and saves them again on exit.
const prologue = `. "$TUTORIAL_SESSION"
trap '{ export -p; declare -f; printf "cd %q\n" "$PWD"; } > "$TUTORIAL_SESSION"' EXIT
set -e
`

// shell is the reader's session. It has no terminal.
type shell struct {
	env []string
}

// result is what a script printed, and how it exited.
type result struct {
	stdout, stderr string
	exitCode       int
}

// newShell starts a session in the root of the checkout, with tempDir as its TMPDIR.
func newShell(t *testing.T, tempDir string) *shell {
	session := filepath.Join(tempDir, "session.sh")
	require.NoError(t, os.WriteFile(session, nil, 0o600))
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PULUMI_") || strings.HasPrefix(variable, "KUBECONFIG=")
	})
	// The developer's own Git settings, such as commit signing, must not apply.
	return &shell{env: append(env, "TUTORIAL_SESSION="+session, "TMPDIR="+tempDir, "GIT_CONFIG_GLOBAL="+os.DevNull)}
}

// run runs a script up to its first failing command.
func (s *shell) run(ctx context.Context, t *testing.T, script string) result {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, "bash", "-c", prologue+script)
	cmd.Dir = checkout
	cmd.Env = s.env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	exited := cmd.ProcessState != nil && cmd.ProcessState.Exited()
	require.True(t, exited, "%s\n%v\n%s%s", script, err, &stdout, &stderr)
	return result{stdout: stdout.String(), stderr: stderr.String(), exitCode: cmd.ProcessState.ExitCode()}
}

// output runs a script that must succeed, and returns its standard output.
func (s *shell) output(ctx context.Context, t *testing.T, script string) string {
	r := s.run(ctx, t, script)
	require.Zero(t, r.exitCode, "%s\n%s", script, r.stderr)
	return strings.TrimSpace(r.stdout)
}
