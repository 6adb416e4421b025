// Package e2e tests the built command and the Pulumi programs on the lab's real clusters.
package e2e

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

var (
	theLab    *lab.Lab
	fluxfleet string // the built command
	// buildEnv is the environment from before the lab changed it.
	buildEnv = os.Environ()
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		log.Print("skipped: these tests start real clusters")
		return
	}
	code, err := withLab(m.Run)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func withLab(run func() int) (int, error) {
	dir, err := os.MkdirTemp("", "fluxfleet-e2e-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	fluxfleet = filepath.Join(dir, "fluxfleet")
	build := exec.Command("go", "build", "-o", fluxfleet, "../../cmd/fluxfleet")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return 0, err
	}
	if theLab, err = lab.Start(context.Background(), dir); err != nil {
		return 0, err
	}
	defer theLab.Close()
	for _, name := range []string{"CI", "KUBECONFIG", "PULUMI_BACKEND_URL", "PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"} {
		if err := os.Unsetenv(name); err != nil {
			return 0, err
		}
	}
	// Loopback goes through no proxy, and anything else now goes nowhere.
	if err := errors.Join(os.Setenv("HTTPS_PROXY", "http://127.0.0.1:1"), os.Setenv("HTTP_PROXY", "http://127.0.0.1:1"), os.Setenv("NO_PROXY", "")); err != nil {
		return 0, err
	}
	if err := theLab.Enter(); err != nil {
		return 0, err
	}
	return run(), nil
}
