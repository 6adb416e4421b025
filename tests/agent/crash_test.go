package agent

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// steps exceeds the number of writes in the sync of an approved commit. Nothing outside the process changes
// between two writes, so killing the agent after each write covers a kill at any point.
const steps = 28

func TestTheAgentConvergesAfterAKillAtAnyStep(t *testing.T) {
	t.Parallel()
	for step := int64(1); step <= steps; step++ {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			s := newScene(t)
			flags := []string{"--approval", "--prune", "--promote-to", s.place("dev"), "--lease", "2s"}
			first := s.push("web.json", app("web", "web:1"), "old.json", app("old", "old:1"))
			r := s.start(flags...)
			r.reaches(first, state.Waiting)
			r.ask(0, "approve", first)
			second := s.push("web.json", app("web", "web:2"), "old.json", "", "new.json", app("new", "new:1"))
			r.ask(3, "sync")

			// The first write is the approval's own.
			var writes atomic.Int64
			victim := r
			s.Observe(func(request *http.Request) {
				if request.Method != http.MethodGet && writes.Add(1) == step {
					victim.kill()
				}
			})
			approve := s.command("approve", second, "--url", r.url)
			survived := approve.Run() == nil
			s.Observe(func(*http.Request) {})
			if step == steps {
				assert.True(t, survived, "a sync has more steps than are tried")
			}
			r.kill()

			r = s.start(flags...)
			assert.Equal(t, "admin", r.reaches(second, state.Healthy).ApprovedBy)
			s.until("the old app is pruned", func() bool { return s.ARM.Image(appID("dev", "old")) == "" })
			assert.Equal(t, []string{"web:2", "new:1"}, []string{s.web(), s.ARM.Image(appID("dev", "new"))})
			assert.Len(t, s.deployments(), 4, "two templates of each commit")
		})
	}
}

func TestAPauseSurvivesAKillInTheMiddleOfADeployment(t *testing.T) {
	s := newScene(t)
	release := s.ARM.Hold()
	s.push("a.json", app("a", "a:1"), "web.json", app("web", "web:1"))
	r := s.start("--lease", "2s")
	s.until("the first is sent", func() bool { return len(s.deployments()) == 1 })
	r.ask(0, "pause", "--reason", "wait")
	r.kill()

	r = s.start("--lease", "2s")
	release()
	r.ask(3, "sync")
	assert.Contains(t, r.log(), "deployed a.json", "it found the deployment again")
	assert.Len(t, s.deployments(), 1)
}

func TestOverlappingReplicasNeverBothDeploy(t *testing.T) {
	for name, local := range map[string]bool{"in a blob": false, "in a folder": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			flags := []string{"--interval", "1s", "--lease", "4s", "--log-level", "debug"}
			if local {
				flags = append(flags, "--state", "state")
			}
			release := s.ARM.Hold()
			commit := s.release("web:1")
			replicas := []*replica{s.start(flags...), s.start(flags...), s.start(flags...)}
			s.until("the lease has been renewed, and has kept the others out", func() bool {
				return strings.Count(replicas[0].log()+replicas[1].log()+replicas[2].log(), "another replica is syncing") > 12
			})
			assert.Equal(t, 1, strings.Count(replicas[0].log()+replicas[1].log()+replicas[2].log(), `"msg":"deploying`))
			release()
			replicas[0].reaches(commit, state.Healthy)

			for i, r := range replicas {
				r.reaches(s.release(fmt.Sprint("web:", i+2)), state.Healthy)
				r.stop()
			}
			assert.Len(t, s.ARM.Requests("/deployments/"), len(s.ARM.Requests("/whatif"))+4, "no PUT was even refused")
		})
	}
}

func TestAForeignOrUnreadableStateIsLeftUnchanged(t *testing.T) {
	for want, content := range map[string]string{
		"written by a newer agent":                  `{"format": 2, "current": 7}`,
		"cannot be read":                            `{"format": 1, "curr`,
		"belongs to /subscriptions/lab/resourceGro": `{"format": 1, "target": "` + group("prod") + `"}`,
	} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t)
			s.release("web:1")
			path := s.write("state/state.json", content)
			r := s.start("--state", filepath.Dir(path))
			assert.Contains(t, r.ask(1, "sync"), want)
			s.until("it is logged", func() bool { return strings.Contains(r.log(), want) })
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, content, string(after))
			assert.Empty(t, s.ARM.Requests(""))
		})
	}
}
