package e2e

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

// daemon starts a program that runs until it is interrupted, and returns the last word of its first line.
func (s *scene) daemon(program string, args ...string) (cmd *exec.Cmd, word string, stop func() error) {
	cmd = exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), s.t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	stop = sync.OnceValue(func() error {
		_ = cmd.Process.Signal(os.Interrupt)
		return cmd.Wait()
	})
	s.t.Cleanup(func() { _ = stop() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s.t, err)
	return cmd, strings.TrimSpace(line[strings.LastIndex(line, " "):]), stop
}

func TestAReleaseInThePortal(t *testing.T) {
	s := newSceneWithFlux(t, "dev", "prod-eu", "prod-us")
	s.writeFleet(twoWaves)
	s.edit("name: test", "name: shop")
	s.edit("  prod: {labels: {env: prod}, kubernetes: {kubeconfig: prod.kubeconfig}}", `  prod-eu: {labels: {env: prod}, kubernetes: {kubeconfig: prod-eu.kubeconfig}}
  prod-us: {labels: {env: prod}, kubernetes: {kubeconfig: prod-us.kubeconfig}}`)
	s.edit("name: first", "name: dev")
	s.edit("name: second", "name: prod")
	s.push("infra/config.yaml", configMap("infra", "a: b"), "apps/web.yaml", deployment("web", "1.4"))
	s.rollout()

	const token = "0123456789abcdef-lab"
	s.write("users.txt", "release-manager operator,approver "+token+"\n")
	assert.Contains(t, s.exits(2, fluxfleet, "serve", "--listen", "0.0.0.0:0").stderr, "add --users")
	s.edit("select: env=prod", "select: env=prod, approval: true")
	_, url, stop := s.daemon(fluxfleet, "serve", "--listen", "127.0.0.1:0", "--users", "users.txt", "--watch", "--interval", "2s")
	for host, want := range map[string]int{"localhost": http.StatusUnauthorized, "other.example.com": http.StatusMisdirectedRequest} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		assert.Equal(t, want, response.StatusCode)
		require.NoError(t, response.Body.Close())
	}

	tab := browser.Start(t)
	tab.Open(strings.Replace(url, "://", "://me:"+token+"@", 1))
	tab.WaitFor("Run 1")
	s.push("apps/web.yaml", deployment("web", "1.5"))
	tab.WaitFor("Wave prod waits for an approver")
	tab.Screenshot("overview")
	tab.Click("#review-2")
	tab.WaitFor(`"example.com/web:1.4" -> "example.com/web:1.5"`)
	tab.Screenshot("approval")
	assert.Equal(t, "example.com/web:1.4", s.get("prod-eu", "default/deployment/web", "..image"))
	tab.Click("#do-approve-2-prod")
	tab.WaitFor("succeeded")
	assert.Equal(t, "example.com/web:1.5", s.get("prod-eu", "default/deployment/web", "..image"))

	// A workload that breaks after the run shows in the cluster's tree, in its drift and on the overview.
	tab.Click("nav a[href='./']")
	tab.Click("#cluster-prod-eu a")
	tab.WaitFor("No drift was found")
	s.kubectl("prod-eu", "set image --namespace default deployment/web *=example.com/web:broken")
	tab.WaitFor("It is not ready: pod web-")
	assert.Regexp(t, `Flux\s+v2\.`, tab.Text())
	tab.Open(url + "/fleets/shop/cluster?name=prod-eu")
	tab.WaitFor(`"example.com/web:broken" -> "example.com/web:1.5"`)
	tab.Screenshot("cluster")
	tab.Click("nav a[href='./']")
	tab.WaitFor("1 failing cluster")
	s.kubectl("prod-eu", "set image --namespace default deployment/web *=example.com/web:1.5")

	s.push("apps/web.yaml", deployment("web", "broken"))
	tab.WaitFor("failed, 1 cluster failed")
	assert.Contains(t, tab.Text(), "Deployment default/web, in Kustomization flux-system/platform-apps, is not ready")
	tab.Click("#go-rollback")
	tab.WaitFor(`"example.com/web:broken" -> "example.com/web:1.5"`)
	tab.Prefer("dark")
	tab.Screenshot("failure-dark")
	tab.Click("#do-start")
	tab.WaitFor("Rollback, run 4")
	tab.WaitFor("succeeded")
	assert.Equal(t, "example.com/web:1.5", s.get("dev", "default/deployment/web", "..image"))
	tab.Click("a[href=history]")
	tab.WaitFor("wave approved")
	tab.Prefer("light")
	tab.Screenshot("history")
	assert.NoError(t, stop())
}
