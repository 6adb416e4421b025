package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"
)

var errMissing = errors.New("the pages are tested in Chromium; put it on PATH as chromium, for example with `sudo apt-get install chromium`")

// Install returns the path of Chromium. If Chromium is missing and the process runs as root, it installs Debian's package.
func Install(ctx context.Context) (string, error) {
	// The tests of several packages may call this at the same time.
	unlock, err := lockedfile.MutexAt(filepath.Join(os.TempDir(), fmt.Sprint("fluxfleet-chromium-", os.Geteuid()))).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if path, err := exec.LookPath("chromium"); err == nil {
		return path, nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		return "", errMissing
	}
	fmt.Fprintln(os.Stderr, "lab: installing chromium; this is done once")
	for _, args := range [][]string{{"update"}, {"install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"}} {
		apt := exec.CommandContext(ctx, "apt-get", args...)
		apt.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if printed, err := apt.CombinedOutput(); err != nil {
			return "", errors.Join(errMissing, fmt.Errorf("%s: %w\n%s", apt, err, printed))
		}
	}
	return exec.LookPath("chromium")
}
