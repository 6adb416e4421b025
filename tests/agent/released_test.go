package agent

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

var saveState = flag.String("save-state", "", "a new folder under testdata/released for the agent's files in today's format")

// The saved files name these commits in place of the two that each test pushes anew.
var savedRunning, savedApproved = strings.Repeat("a", 40), strings.Repeat("b", 40)

var keptInAFolder = []string{"--state", "kept", "--promote-to", "kept", "--approval", "--prune"}

// leavePaused leaves a paused environment with three running apps, and an approved commit that changes one app and
// removes another.
func leavePaused(s *scene) (running, approved string) {
	running = s.push("api.json", app("api", "api:1"), "old.json", app("old", "old:1"), "web.json", app("web", "web:1"))
	r := s.start(keptInAFolder...)
	r.ask(3, "sync")
	r.ask(0, "approve", running)
	r.ask(0, "sync")
	r.ask(0, "pause", "--reason", "an upgrade")
	approved = s.push("old.json", "", "web.json", app("web", "web:2"))
	r.ask(3, "sync")
	r.ask(3, "approve", approved)
	r.stop()
	return running, approved
}

func TestSaveState(t *testing.T) {
	if *saveState == "" {
		t.Skip("only with -save-state")
	}
	s := newScene(t)
	running, approved := leavePaused(s)
	require.NoError(t, os.Mkdir(*saveState, 0o755))
	for _, name := range []string{"state.json", "promotion.json"} {
		text, err := os.ReadFile(filepath.Join(s.dir, "kept", name))
		require.NoError(t, err)
		saved := strings.NewReplacer(running, savedRunning, approved, savedApproved).Replace(string(text))
		require.NoError(t, os.WriteFile(filepath.Join(*saveState, name), []byte(saved+"\n"), 0o644))
	}
}

func TestAReleasedStateOpensUnchangedAndNothingIsDeployedAgain(t *testing.T) {
	releases, err := filepath.Glob("testdata/released/*")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, dir := range releases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			s := newScene(t)
			running, approved := leavePaused(s)
			for name, document := range map[string]any{"state.json": new(state.State), "promotion.json": new(state.Promotion)} {
				saved, err := os.ReadFile(filepath.Join(dir, name))
				require.NoError(t, err)
				require.NoError(t, json.Unmarshal(saved, document))
				again, err := json.Marshal(document)
				require.NoError(t, err)
				assert.JSONEq(t, string(saved), string(again), name)
				s.write("kept/"+name, strings.NewReplacer(savedRunning, running, savedApproved, approved).Replace(string(saved)))
			}

			s.start("--resource-group", group("prod"), "--state", s.place("prod"), "--promote-from", "kept", "--soak", "1ms").reaches(running, state.Healthy)
			assert.Equal(t, "web:1", s.ARM.Image(appID("prod", "web")))

			before := len(s.deployments())
			r := s.start(keptInAFolder...)
			assert.Contains(t, r.ask(3, "sync"), "an upgrade")
			r.ask(0, "resume")
			r.ask(0, "sync")
			assert.Equal(t, "admin", r.reaches(approved, state.Healthy).ApprovedBy)
			assert.Equal(t, "web:2", s.web())
			assert.Len(t, s.deployments(), before+1, "only the template that changed")
			assert.Empty(t, s.ARM.Image(appID("dev", "old")), "it still knows what it deployed")
		})
	}
}
