package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// usage is what the runs of one program cost. CPU time includes the processes that it started and waited for, and memory
// is the peak of the largest process.
type usage struct {
	wall, cpu, megabytes series
}

// run runs a command, adds its cost, and returns its standard output. If it fails, the error holds its output.
func (u *usage) run(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := u.wall.time(cmd.Run)
	if state := cmd.ProcessState; state != nil {
		u.cpu = append(u.cpu, (state.UserTime() + state.SystemTime()).Seconds())
		peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
		if runtime.GOOS == "linux" { // where it is in kibibytes
			peak *= 1024
		}
		u.megabytes = append(u.megabytes, peak)
	}
	if err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%.4000s\n%.4000s", cmd, err, stdout.String(), stderr.String())
	}
	return stdout.String(), nil
}

// runUnmeasured runs a command that prepares or checks a measurement.
func runUnmeasured(cmd *exec.Cmd) (string, error) { return new(usage).run(cmd) }
