package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// bench is what the parts share.
type bench struct {
	// dir is removed only at the end, because for a while after that the file system is slow to create files.
	dir    string
	result figures

	self    string
	started *lab.Lab
}

// newBench builds the command.
func newBench(ctx context.Context) (b *bench, err error) {
	b = &bench{}
	b.self, err = os.Executable()
	if err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "fluxfleet-bench-")
	if err != nil {
		return nil, err
	}
	_, err = runUnmeasured(exec.CommandContext(ctx, "go", "build", "-o", b.commandPath(), "github.com/fluxfleet/fluxfleet/cmd/fluxfleet"))
	if err != nil {
		b.close()
		return nil, err
	}
	// The programs are measured with Go's default garbage collection, whatever the compiler ran with.
	return b, os.Unsetenv("GOGC")
}

func (b *bench) close() {
	if b.started != nil {
		b.started.Close()
	}
	_ = os.RemoveAll(b.dir)
}

func (b *bench) commandPath() string { return filepath.Join(b.dir, "fluxfleet") }

// lab returns the lab, which the first call starts. From then on, its tools are on PATH, and its variables are set.
func (b *bench) lab(ctx context.Context) (*lab.Lab, error) {
	if b.started != nil {
		return b.started, nil
	}
	l, err := lab.Start(ctx, b.dir)
	if err != nil {
		return nil, err
	}
	b.started = l
	return l, l.Enter()
}

// fluxfleet prepares the real command, to run in the folder of a fleet file.
func (b *bench) fluxfleet(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.commandPath(), args...)
	cmd.Dir = dir
	return cmd
}

// child prepares one of the children. Its temporary files are removed with the benchmark's.
func (b *bench) child(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.self, append([]string{name}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+b.dir)
	return cmd
}
