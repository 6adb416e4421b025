package agent

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/web"
	"github.com/fluxfleet/fluxfleet/tests/lab"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

const (
	waitTimeout = 90 * time.Second
	clientID    = "22222222-2222-2222-2222-222222222222"
	vault       = "https://acme.vault.azure.net/secrets/"

	token = "token-with-every-role"
	users = "admin operator,approver " + token + `
viewer viewer token-of-the-viewer
operator operator token-of-the-operator
approver approver token-of-the-approver
`
)

var (
	scenes    atomic.Int64
	loggedURL = regexp.MustCompile(`"url":"([^"]+)"`)
)

// scene is one test's own stand-in cloud, Git repository and blob container.
type scene struct {
	*lab.Cloud
	t         testing.TB
	dir, name string
	repo      *lab.Repository
	env       []string
}

func newScene(t testing.TB) *scene {
	if test, isTest := t.(*testing.T); isTest {
		test.Parallel()
	}
	s := &scene{t: t, dir: t.TempDir(), name: fmt.Sprint("scene-", scenes.Add(1))}
	var err error
	s.Cloud, err = theLab.NewCloud(azurite)
	require.NoError(t, err)
	s.repo, err = theLab.Git.NewRepository(t.Context(), s.name, filepath.Join(s.dir, "repo"))
	require.NoError(t, err)
	require.NoError(t, azurite.CreateContainer(t.Context(), s.name))
	s.write("users", users)
	s.env = []string{"PATH=" + theLab.Bin() + ":" + os.Getenv("PATH"), "TMPDIR=" + s.dir, "AZURE_CLIENT_ID=" + clientID, "FLUXFLEET_AGENT_TOKEN=" + token}
	for name, value := range s.Env {
		s.env = append(s.env, name+"="+value)
	}
	t.Cleanup(func() {
		if s.ARM.Specification != nil {
			_, violations := s.ARM.Specification.Findings()
			assert.NoError(t, violations, "ARM's specification")
		}
	})
	return s
}

func (s *scene) write(name, text string) (path string) {
	path = filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// push commits and pushes alternating file names and contents. An empty content removes the file.
func (s *scene) push(files ...string) (commit string) {
	s.t.Helper()
	for file := range slices.Chunk(files, 2) {
		path := s.write("repo/"+file[0], file[1])
		if file[1] == "" {
			require.NoError(s.t, os.Remove(path))
		}
	}
	commit, err := s.repo.Push(s.t.Context(), nil)
	require.NoError(s.t, err)
	return commit
}

func (s *scene) git(args ...string) {
	s.t.Helper()
	_, err := s.repo.Run(s.t.Context(), args)
	require.NoError(s.t, err)
}

// app is a template of one container app. More is added to the app's own template.
func app(name, image string, more ...string) string {
	return fmt.Sprintf(`{
  "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
  "contentVersion": "1.0.0.0",
  "parameters": {},
  "resources": [{
    "type": "Microsoft.App/containerApps", "apiVersion": "2024-03-01", "name": %q, "location": "[resourceGroup().location]",
    "properties": {
      "configuration": {"ingress": {"targetPort": 80}},
      "template": {%s"containers": [{"name": "main", "image": %q}]}
    }
  }]
}`, name, strings.Join(more, ""), image)
}

// release pushes the app web with an image.
func (s *scene) release(image string) (commit string) {
	s.t.Helper()
	return s.push("web.json", app("web", image))
}

func group(name string) string { return "/subscriptions/lab/resourceGroups/" + name }

func appID(groupName, name string) string {
	return group(groupName) + "/providers/Microsoft.App/containerApps/" + name
}

// web returns the image of the app web in the group dev.
func (s *scene) web() string { return s.ARM.Image(appID("dev", "web")) }

// deployments returns the PUTs that ARM accepted.
func (s *scene) deployments() []azure.Request {
	return slices.DeleteFunc(s.ARM.Requests("/deployments/"), func(r azure.Request) bool { return r.Status != http.StatusCreated })
}

func (s *scene) place(folder string) string {
	return "https://acme.blob.core.windows.net/" + s.name + "/" + folder
}

// stored returns the state of the group dev, as it is stored in Azurite.
func (s *scene) stored() string {
	client, err := blob.NewClientFromConnectionString(azurite.ConnectionString, s.name, "dev/state.json", nil)
	require.NoError(s.t, err)
	response, err := client.DownloadStream(s.t.Context(), nil)
	require.NoError(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return string(data)
}

// replica is a running agent.
type replica struct {
	*scene
	url, logFile string
	cmd          *exec.Cmd
	exited       chan struct{}
}

// start runs an agent for the group dev, which syncs only when asked. The given flags override the defaults.
func (s *scene) start(flags ...string) *replica {
	s.t.Helper()
	return s.launch(append([]string{
		"run", "--repository", s.repo.URL, "--resource-group", group("dev"), "--state", s.place("dev"), "--users", "users", "--interval", "1h",
	}, flags...))
}

func (s *scene) launch(args []string) *replica {
	s.t.Helper()
	logs, err := os.CreateTemp(s.dir, "*.log")
	require.NoError(s.t, err)
	defer logs.Close()
	r := &replica{scene: s, logFile: logs.Name(), cmd: exec.Command(program, append(args, "--listen", "127.0.0.1:0")...), exited: make(chan struct{})}
	r.cmd.Dir = s.dir
	r.cmd.Env = s.env
	r.cmd.Stderr = logs
	require.NoError(s.t, r.cmd.Start())
	go func() {
		_ = r.cmd.Wait()
		close(r.exited)
	}()
	s.t.Cleanup(func() {
		r.kill()
		if s.t.Failed() {
			s.t.Log(r.log())
		}
	})
	s.until("the agent listens", func() bool {
		found := loggedURL.FindStringSubmatch(r.log())
		if found != nil {
			r.url = found[1]
		}
		return found != nil
	})
	return r
}

func (s *scene) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

func (r *replica) log() string {
	text, _ := os.ReadFile(r.logFile)
	return string(text)
}

func (r *replica) kill() {
	_ = r.cmd.Process.Kill()
	<-r.exited
}

func (r *replica) stop() {
	require.NoError(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	<-r.exited
	assert.Zero(r.t, r.cmd.ProcessState.ExitCode())
}

func (s *scene) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir = s.dir
	cmd.Env = s.env
	return cmd
}

// run runs a command, expects an exit code, and returns all that it printed.
func (s *scene) run(code int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	require.NoError(s.t, cmd.Start())
	defer time.AfterFunc(waitTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	require.Equal(s.t, code, cmd.ProcessState.ExitCode(), "%v printed:\n%s", args, &printed)
	return printed.String()
}

// ask runs a command against this agent, as run does.
func (r *replica) ask(code int, args ...string) string {
	r.t.Helper()
	return r.run(code, append(args, "--url", r.url)...)
}

func (r *replica) status() *agent.Status {
	r.t.Helper()
	client, err := web.NewClient(r.url, token)
	require.NoError(r.t, err)
	status, err := client.Status(r.t.Context())
	require.NoError(r.t, err)
	return status
}

// reaches waits until a commit, current or next, is in a phase.
func (r *replica) reaches(commit string, phase state.Phase) (found *agent.Commit) {
	r.t.Helper()
	r.until(fmt.Sprintf("%.12s is %s", commit, phase), func() bool {
		status := r.status()
		for _, found = range []*agent.Commit{status.Current, status.Next} {
			if found != nil && found.Commit == commit && found.State == phase {
				return true
			}
		}
		return false
	})
	return found
}

// polls waits until some more syncs have ended.
func (r *replica) polls(count int) {
	r.t.Helper()
	for range count {
		before := r.status().Synced
		r.until("another sync has ended", func() bool { return r.status().Synced.After(before) })
	}
}

// request returns the status code and the body. Headers are alternating names and values.
func (r *replica) request(method, path, body string, headers ...string) (int, string) {
	r.t.Helper()
	request, err := http.NewRequest(method, r.url+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return response.StatusCode, string(answer)
}

// count counts, from now on, the requests whose method, host and path match a pattern.
func (s *scene) count(patterns ...string) []*atomic.Int64 {
	counts := make([]*atomic.Int64, len(patterns))
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = regexp.MustCompile(pattern)
		counts[i] = new(atomic.Int64)
	}
	s.Observe(func(r *http.Request) {
		for i, pattern := range compiled {
			if pattern.MatchString(r.Method + " " + r.Host + r.URL.Path) {
				counts[i].Add(1)
			}
		}
	})
	return counts
}
