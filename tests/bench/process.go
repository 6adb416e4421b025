package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// usage is what the runs of one program cost. CPU time includes the processes that it started and waited for, and memory
// is the peak of the largest process.
type usage struct {
	wall, cpu, megabytes series
}

// cost is what one run cost, in seconds and megabytes.
type cost struct {
	Wall, CPU, Megabytes float64
}

// run runs a command, adds its cost, and returns its standard output. If it fails, the error holds its output.
//
// Linux starts a process's peak memory at its parent's. So the parent is the child "time", and not the benchmark with its lab.
func (u *usage) run(cmd *exec.Cmd) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	report, err := os.CreateTemp("", "fluxfleet-bench-cost-")
	if err != nil {
		return "", err
	}
	defer os.Remove(report.Name())
	defer report.Close()
	cmd.Args = append([]string{self, "time", report.Name(), cmd.Path}, cmd.Args[1:]...)
	cmd.Path = self

	printed, runErr := runUnmeasured(cmd)
	var measured cost
	if err := json.NewDecoder(report).Decode(&measured); err != nil {
		return printed, errors.Join(runErr, err)
	}
	u.wall = append(u.wall, measured.Wall)
	u.cpu = append(u.cpu, measured.CPU)
	u.megabytes = append(u.megabytes, measured.Megabytes)
	return printed, runErr
}

// timeCommand is the child that runs a command, and writes its cost to a file. Its arguments are the file and the command.
func timeCommand(ctx context.Context, args []string) error {
	cmd := exec.CommandContext(ctx, args[1], args[2:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	start := time.Now()
	runErr := cmd.Run()
	state := cmd.ProcessState
	if state == nil {
		return runErr
	}
	measured := cost{
		Wall:      time.Since(start).Seconds(),
		CPU:       (state.UserTime() + state.SystemTime()).Seconds(),
		Megabytes: float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1e6,
	}
	if runtime.GOOS == "linux" { // where it is in kibibytes
		measured.Megabytes *= 1024
	}
	encoded, err := json.Marshal(measured)
	if err != nil {
		return err
	}
	if err := os.WriteFile(args[0], encoded, 0o600); err != nil {
		return err
	}
	if !state.Success() {
		os.Exit(state.ExitCode())
	}
	return nil
}

// runUnmeasured runs a command that prepares or checks a measurement.
func runUnmeasured(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%.4000s\n%.4000s", cmd, err, stdout.String(), stderr.String())
	}
	return stdout.String(), nil
}
