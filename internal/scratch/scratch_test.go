package scratch

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ownerVariable = "SCRATCH_TEST_OWNER"

// TestMain doubles as another process, which makes a folder, prints its name and waits, or else writes to a cache.
func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	if os.Getenv(ownerVariable) == "cache" {
		writeUntilKilled()
	}
	dir, err := Dir("clone")
	if err != nil {
		panic(err)
	}
	fmt.Println(dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startOwner(t *testing.T, of string) (dir string, pid int, kill func()) {
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"="+of)
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	output, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line), owner.Process.Pid, func() {
		require.NoError(t, owner.Process.Kill())
		require.Error(t, owner.Wait())
	}
}

func TestAFolderIsRemovedOnlyAfterItsOwnerWasKilled(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	theirs, _, kill := startOwner(t, "folder")
	require.NoError(t, os.WriteFile(filepath.Join(theirs, "pack"), nil, 0o600))

	ours, err := Dir("checkout")
	require.NoError(t, err)
	assert.DirExists(t, theirs)

	kill()
	_, err = Dir("checkout")
	require.NoError(t, err)
	assert.NoDirExists(t, theirs)
	assert.DirExists(t, ours)
}

func TestFoldersOfOtherHostsAndProgramsAreKept(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	_, pid, kill := startOwner(t, "folder")
	kill()
	kept := []string{namePrefix("clone", "0123456789abcdef", pid) + "1", "fluxfleet-clone-1234", "notes"}
	for _, name := range kept {
		require.NoError(t, os.Mkdir(filepath.Join(temporary, name), 0o700))
	}

	Sweep()
	for _, name := range kept {
		assert.DirExists(t, filepath.Join(temporary, name))
	}
}

func TestAMissingTemporaryFolderNamesTheVariableToSet(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	_, err := Dir("clone")
	assert.ErrorContains(t, err, "set TMPDIR")
}
