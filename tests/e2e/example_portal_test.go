package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func TestTheExamplePortal(t *testing.T) {
	const context = "arn:aws:eks:eu-west-1:012345678901:cluster/dev"
	s := newSceneWithoutFlux(t, "dev")
	s.push("teams/shop/config.yaml", configMap("shop", "a: ${team}"), "teams/search/config.yaml", configMap("search", "a: ${team}"))
	program := filepath.Join(t.TempDir(), "portal")
	built, err := exec.Command("go", "build", "-o", program, "../../examples/portal").CombinedOutput()
	require.NoError(t, err, "%s", built)
	s.exits(0, "kubectl", "--kubeconfig", "dev.kubeconfig", "config", "rename-context", strings.TrimSpace(s.kubectl("dev", "config current-context")), context)

	// The cluster's first requests were stored before the site started, and one is for a folder that does not exist.
	s.write("requests/"+context+"/missing", "")
	s.write("requests/"+context+"/search", "")
	_, site, stop := s.daemon(program, "-repository", s.repo.URL, "-kubeconfig", "dev.kubeconfig", "-clusters", context, "-port", "0")
	api := site + "/deploy/api/fleets/teams/"

	post := func(address, contentType, body string) {
		response, err := http.Post(address, contentType, strings.NewReader(body))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, address)
	}
	submit := func(action, team string) {
		post(site, "application/x-www-form-urlencoded", url.Values{"team": {team}, "cluster": {context}, action: {""}}.Encode())
	}
	awaitRun := func(id string, state rollout.RunState) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := http.Get(api + "status")
			require.NoError(t, err)
			defer response.Body.Close()
			var status rollout.Status
			require.NoError(t, json.NewDecoder(response.Body).Decode(&status))
			require.NotNil(t, status.Run)
			assert.Equal(t, fmt.Sprint(id, " ", state), fmt.Sprint(status.Run.ID, " ", status.Run.State), "%+v", status)
		}, 3*time.Minute, 100*time.Millisecond)
	}
	ship := func(id string) {
		awaitRun(id, rollout.AwaitingApproval)
		post(api+"approve", "application/json", fmt.Sprintf(`{"run": %q, "wave": "requests"}`, id))
		awaitRun(id, rollout.Succeeded)
	}
	kustomizations := func() string {
		return s.kubectl("dev", "get kustomizations --namespace flux-system --output jsonpath={.items[*].metadata.name}")
	}

	awaitRun("1", rollout.AwaitingApproval)
	submit("request", "shop")
	ship("2")
	assert.Equal(t, "shop", s.get("dev", "default/configmap/shop", ".data.a"))
	assert.Equal(t, "search-all shop-all", kustomizations())

	// Deleting one team's folder does not block another team's withdrawal. Both teams' workloads keep running.
	s.git("rm", "-r", "teams/search")
	s.push()
	awaitRun("3", rollout.AwaitingApproval) // for shop, whose branch has moved
	submit("withdraw", "shop")
	ship("4")
	assert.Equal(t, "search-all", kustomizations())
	assert.Equal(t, "shop", s.get("dev", "default/configmap/shop", ".data.a"))
	assert.Equal(t, "search", s.get("dev", "default/configmap/search", ".data.a"))
	assert.NoError(t, stop())
}
