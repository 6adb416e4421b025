package agent

import (
	"fmt"
	"os"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// BenchmarkIdle watches an agent that has deployed ten apps, and polls each second. An operation is a poll.
func BenchmarkIdle(b *testing.B) {
	s := newScene(b)
	var files []string
	for i := range 10 {
		files = append(files, fmt.Sprintf("app%d.json", i), app(fmt.Sprint("app", i), "app:1"))
	}
	commit := s.push(files...)
	s.GitHosts.SetToken("the-token")
	s.Vault.Set("git", "the-token")
	r := s.start("--repository", "https://github.com/acme/"+s.name, "--git-password", vault+"git", "--interval", "1s")
	r.reaches(commit, state.Healthy)
	r.polls(1)
	running, err := process.NewProcess(int32(r.cmd.Process.Pid))
	require.NoError(b, err)

	units := []string{"ref-listings/op", "clones/op", "ARM-writes/op", "ARM-reads/op", "blob-writes/op"}
	counts := s.count(`GET github.*/info/refs`, `POST github`, `^(PUT|POST|PATCH|DELETE) management`, `GET management`, `PUT .*blob`)
	var most uint64
	for b.Loop() {
		r.polls(1)
		memory, err := running.MemoryInfo()
		require.NoError(b, err)
		most = max(most, memory.RSS)
	}
	for i, unit := range units {
		b.ReportMetric(float64(counts[i].Load())/float64(b.N), unit)
	}
	built, err := os.Stat(program)
	require.NoError(b, err)
	b.ReportMetric(float64(most)/1e6, "MB-resident")
	b.ReportMetric(float64(built.Size())/1e6, "MB-binary")
	b.ReportMetric(0, "ns/op")
}
