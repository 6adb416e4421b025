package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

var (
	kills      = flag.Int("kills", 4, "how often TestKilledAtAnyMoment kills the driver")
	killSeed   = flag.Uint64("kill-seed", 1, "the random seed for the moments of the kills")
	killReport = flag.String("kill-report", "", "a file to write the numbers of kills and recoveries to")
)

// start runs fluxfleet in a process group of its own, as a shell would.
func (s *scene) start(args ...string) (cmd *exec.Cmd, exited <-chan struct{}) {
	cmd = s.command(fluxfleet, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(s.t, cmd.Start())
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	return cmd, done
}

// processesWithEnv returns the running processes that have an entry in their environment.
func processesWithEnv(entry string) []*process.Process {
	all, _ := process.Processes()
	return slices.DeleteFunc(all, func(p *process.Process) bool {
		env, _ := p.Environ()
		return !slices.Contains(env, entry)
	})
}

func (s *scene) locks() []string {
	locks, err := filepath.Glob(filepath.Join(s.dir, ".fluxfleet/.pulumi/locks/*/*/*/*.json"))
	require.NoError(s.t, err)
	return locks
}

func TestKilledAtAnyMoment(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev", "prod")
	mark := "KILL_TEST=" + s.dir
	s.env = []string{mark, "TMPDIR=" + t.TempDir()}
	s.write("fleet.yaml", twoWaves)
	s.edit(", timeout: 15s", "")
	s.edit("  values: {colour: red}", "  flux: {logLevel: info}\n  values: {colour: c0}")
	random, killed, recovered := rand.New(rand.NewPCG(*killSeed, 0)), 0, 0
	t.Log("seed:", *killSeed)
	if *killReport != "" {
		defer func() {
			assert.NoError(t, os.WriteFile(*killReport, fmt.Appendf(nil, `{"kills": %d, "recovered": %d}`+"\n", killed, recovered), 0o644))
		}()
	}

	// The kill comes at a random moment within the estimated duration of the change. If the rollout finishes
	// first, its real duration becomes the estimate.
	estimates := map[string]time.Duration{"install": 40 * time.Second, "controllers": 25 * time.Second, "values": 8 * time.Second}
	for round := 1; killed < *kills; round++ {
		kind := []string{"values", "install", "values", "values", "controllers", "values", "values"}[round%7]
		levelIsInfo := strings.Contains(s.read("fleet.yaml"), "logLevel: info")
		switch {
		case kind == "install":
			s.exits(0, fluxfleet, "destroy", "--all", "--yes")
		case kind == "controllers" && levelIsInfo:
			s.edit("logLevel: info", "logLevel: error")
		case kind == "controllers":
			s.edit("logLevel: error", "logLevel: info")
		}
		s.edit(fmt.Sprintf("colour: c%d}", round-1), fmt.Sprintf("colour: c%d}", round))
		commit := s.push("infra/config.yaml", configMap("infra", "a: b"), "apps/config.yaml", configMap("app", fmt.Sprintf("all: r%d ${colour}", round)))

		begun, moment := time.Now(), time.Duration(random.Float64()*float64(estimates[kind]))
		driver, exited := s.start("rollout")
		select {
		case <-exited:
			require.Zero(t, driver.ProcessState.ExitCode())
			estimates[kind] = time.Since(begun)
			continue
		case <-time.After(moment):
		}
		_ = driver.Process.Kill()
		withChildren := random.IntN(3) > 0
		for _, p := range processesWithEnv(mark) {
			if withChildren {
				_ = p.Kill()
			}
		}
		<-exited
		killed++
		t.Logf("kill %d: %s, after %s, with its children: %t", killed, kind, moment.Round(time.Millisecond), withChildren)

		var before []rollout.Entry
		require.NoError(t, json.Unmarshal([]byte(s.exits(0, fluxfleet, "history", "-o", "json", "--limit", "3").stdout), &before))
		run := s.rollout()
		for _, cluster := range []string{"dev", "prod"} {
			require.Equal(t, commit, run.of(cluster).Revisions["platform"])
			require.Equal(t, fmt.Sprintf("r%d c%[1]d", round), s.get(cluster, "default/configmap/app", ".data.all"))
		}
		for _, e := range before {
			require.False(t, e.Run == run.Run.ID && e.What == "cluster-finished" && strings.Contains(run.progress, e.Cluster+":"), "%s was repeated", e.Cluster)
		}
		require.Empty(t, s.locks())
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Empty(c, processesWithEnv(mark)) }, 10*time.Second, 100*time.Millisecond)
		recovered++
	}
}

// slowCluster is a proxy to a cluster that can delay writes to the values ConfigMap.
type slowCluster struct {
	delay atomic.Int64
	held  chan struct{}
}

func (s *scene) behindProxy(cluster string) *slowCluster {
	config, err := clientcmd.BuildConfigFromFlags("", s.clusters[cluster].Kubeconfig)
	require.NoError(s.t, err)
	target, err := url.Parse(config.Host)
	require.NoError(s.t, err)
	slow, proxy := &slowCluster{held: make(chan struct{}, 10)}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(s.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if delay := slow.delay.Load(); delay > 0 && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/platform-values") {
			slow.held <- struct{}{}
			body, _ := io.ReadAll(r.Body) // until then the server cannot see the client leave
			r.Body = io.NopCloser(bytes.NewReader(body))
			select {
			case <-time.After(time.Duration(delay)):
			case <-r.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.write("proxy.kubeconfig", fmt.Sprintf("{current-context: p, contexts: [{name: p, context: {cluster: p}}], clusters: [{name: p, cluster: {server: %q}}]}", server.URL))
	return slow
}

func TestARolloutRecoversFromInterruptsKillsAndStaleLocks(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev")
	const stateFile = ".fluxfleet/.pulumi/stacks/test/dev.sync.json"
	s.write("fleet.yaml", oneCluster("    values: {colour: red}\n"))
	s.push("apps/config.yaml", configMap("app", "a: ${colour}"))
	s.rollout()
	uids := func() string {
		return s.kubectl("dev", "get -n flux-system deployments,gitrepositories,kustomizations -o jsonpath={..uid}")
	}
	before, colour := uids(), "red"
	change := func(to string) {
		s.edit("colour: "+colour, "colour: "+to)
		colour = to
	}
	finish := func() {
		s.rollout()
		assert.Equal(t, colour, s.get("dev", "default/configmap/app", ".data.a"))
	}

	// Changing the server, CA and user of the same cluster replaces no object.
	slow := s.behindProxy("dev")
	s.edit("dev.kubeconfig", "proxy.kubeconfig")
	finish()
	assert.Equal(t, before, uids())

	// The write takes longer than the Automation API would give Pulumi. The signal goes to the whole group.
	change("blue")
	slow.delay.Store(int64(12 * time.Second))
	driver, exited := s.start("rollout")
	<-slow.held
	require.NoError(t, syscall.Kill(-driver.Process.Pid, syscall.SIGINT))
	<-exited
	assert.Equal(t, 1, driver.ProcessState.ExitCode())
	assert.Empty(t, s.locks())
	assert.NotContains(t, s.read(stateFile), "pending_operations")
	slow.delay.Store(0)
	assert.Equal(t, rollout.Interrupted, s.fleet(0, "status").Run.State)
	finish()

	// A kill in the middle of a write, which also truncates the state file.
	change("green")
	slow.delay.Store(int64(3 * time.Second))
	s.env = []string{"KILL_TEST=" + s.dir}
	_, exited = s.start("rollout")
	<-slow.held
	for _, p := range processesWithEnv(s.env[0]) {
		_ = p.Kill()
	}
	<-exited
	slow.delay.Store(0)
	require.NotEmpty(t, s.locks())
	state := s.read(stateFile)
	s.write(stateFile, state[:len(state)/2])
	finish()

	// Only a person can tell whether a process on another machine is still running.
	change("grey")
	s.write(".fluxfleet/.pulumi/locks/organization/test/dev.sync/theirs.json", `{"pid": 4194000, "username": "ci", "hostname": "elsewhere", "timestamp": "2026-01-01T00:00:00Z"}`)
	assert.Contains(t, s.fleet(1, "rollout").of("dev").Message, "fluxfleet unlock dev")
	s.exits(0, fluxfleet, "unlock", "dev")
	finish()
	assert.Equal(t, before, uids())
}
