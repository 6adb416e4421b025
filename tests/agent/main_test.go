// Package agent tests the built fluxfleet-agent against real Git, Azurite, Bicep and Chromium, and the lab's
// stand-ins for ARM, Key Vault and the Git hosts.
package agent

import (
	"context"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

var (
	theLab  *lab.Lab
	azurite *lab.Azurite
	program string // the built agent
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests spend most of their time waiting
	flag.Parse()
	if testing.Short() {
		log.Print("skipped: these tests start servers")
		return
	}
	if os.Getenv("FLUXFLEET_CONFORMANCE_DIR") == "" {
		log.Print("ARM's requests and answers are not checked against its specification: FLUXFLEET_CONFORMANCE_DIR is not set")
	}
	code, err := withLab(m.Run)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func withLab(run func() int) (int, error) {
	dir, err := os.MkdirTemp("", "fluxfleet-agent-e2e-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	// The agent is linked as the Dockerfile links it. It is built without -trimpath, which would compile the
	// standard library and every dependency a second time.
	program = filepath.Join(dir, "fluxfleet-agent")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../../cmd/fluxfleet-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return 0, err
	}
	theLab, err = lab.StartLight(context.Background(), dir)
	if err != nil {
		return 0, err
	}
	defer theLab.Close()
	azurite, err = theLab.StartAzurite(context.Background())
	if err != nil {
		return 0, err
	}
	return run(), nil
}
