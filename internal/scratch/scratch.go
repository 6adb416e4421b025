// Package scratch holds files that can be made again: temporary folders, and bounded caches that outlive the process.
// A temporary folder's name identifies the process that owns it, so a later process can detect that it was abandoned.
package scratch

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/fluxfleet/fluxfleet/internal/process"
)

// folderName matches the names that Dir gives, and captures the owner's host and process ID.
var folderName = regexp.MustCompile(`^fluxfleet-.+\.host-([0-9a-f]{16})\.pid-(\d{1,10})\.\d+$`)

// Dir makes an empty folder in the system's temporary folder, after a Sweep. The purpose is a word
// for the folder's name, such as "clone". The caller removes the folder with os.RemoveAll.
func Dir(purpose string) (string, error) {
	Sweep()
	dir, err := os.MkdirTemp("", namePrefix(purpose, hostID(), os.Getpid()))
	if err != nil {
		return "", fmt.Errorf("cannot create a temporary folder: %w; set TMPDIR to a writable folder with free space", err)
	}
	return dir, nil
}

// Sweep removes the folders that Dir made for processes that have ended. It keeps those of other
// machines and containers that share the temporary folder, since their owners may still be running.
// What it cannot remove is left for the next sweep.
func Sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	host := hostID()
	for _, entry := range entries {
		if entry.IsDir() && isAbandoned(entry.Name(), host) {
			_ = os.RemoveAll(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}

func isAbandoned(name, host string) bool {
	owner := folderName.FindStringSubmatch(name)
	if owner == nil || owner[1] != host {
		return false
	}
	pid, err := strconv.Atoi(owner[2])
	return err == nil && !process.IsRunning(pid)
}

func namePrefix(purpose, host string, pid int) string {
	return fmt.Sprintf("fluxfleet-%s.host-%s.pid-%d.", purpose, host, pid)
}

// hostID is process.Host in a form that fits in a file name.
func hostID() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(process.Host()))) }
