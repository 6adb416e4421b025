// Package process checks whether other processes are running, and kills orphaned ones.
package process

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Host identifies the scope in which this process's PIDs are valid: the host name and, because containers can
// share a host name, the PID namespace.
func Host() string {
	name, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid") // only on Linux, as pid:[NUMBER]
	if number := strings.Trim(namespace, "pid:[]"); number != "" {
		return name + "/" + number
	}
	return name
}

// IsGone reports whether a process is known to have exited. It returns false for a process on another Host, whose
// state cannot be determined.
func IsGone(host string, pid int) bool { return host == Host() && !IsRunning(pid) }

// IsRunning reports whether a process on this machine is running. A zombie process does not count as running.
func IsRunning(pid int) bool {
	p := process.Process{Pid: int32(pid)}
	if exists, err := process.PidExists(p.Pid); err == nil && !exists {
		return false
	}
	status, _ := p.Status() // where it cannot be read, the process counts as running
	return !slices.Contains(status, process.Zombie)
}

// HasArgument reports whether a process is running with the given argument on its command line.
func HasArgument(pid int, argument string) bool {
	args, _ := (&process.Process{Pid: int32(pid)}).CmdlineSlice()
	return slices.Contains(args, argument)
}

// KillMarked kills every process on this machine whose environment has the given NAME=VALUE entry, and returns
// once they have exited. It finds none on a system that does not expose the environments of processes.
func KillMarked(entry string) {
	// Repeat until a pass kills nothing, because a process may start another before it is killed.
	for {
		if killed := killMarkedOnce(entry); killed == 0 {
			return
		}
	}
}

func killMarkedOnce(entry string) (killed int) {
	all, _ := process.Processes()
	for _, p := range all {
		env, _ := p.Environ()
		if !slices.Contains(env, entry) {
			continue
		}
		if err := p.Kill(); err == nil {
			killed++
			time.Sleep(10 * time.Millisecond)
		}
	}
	return killed
}
