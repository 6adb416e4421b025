package agent

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

var (
	healthyRevision = azure.Revision{RunningState: "Running", Ready: true}
	brokenRevision  = azure.Revision{RunningState: "Failed"}
)

func TestBicepWithAModuleAtTheSubscriptionsScope(t *testing.T) {
	s := newScene(t)
	s.Vault.Set("key", "hush-from-the-vault")
	shop, err := os.ReadFile("../../examples/containerapps/apps/shop.bicep")
	require.NoError(t, err)
	s.push("shared/shop.bicep", string(shop), "live/main.bicepparam", "using 'main.bicep'\nparam image = 'shop:${readEnvironmentVariable('IDENTITY_HEADER', 'unseen')}'\n",
		"live/main.bicep", `targetScope = 'subscription'
param image string
param replicas int = 1
@secure()
param apiKey string = ''
resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = { name: 'made', location: 'westeurope' }
module shop '../shared/shop.bicep' = {
  name: 'shop'
  scope: group
  params: { image: image, environmentId: 'e', apiKey: apiKey, replicas: replicas }
}
`)
	files := []string{"--parameter", "Replicas=3", "--secret-parameter", "apiKey=" + vault + "key"}
	r := s.start(append(files, "--path", "live", "--location", "West Europe")...)
	r.ask(0, "sync")
	assert.Equal(t, "shop:unseen", s.ARM.Image(appID("made", "shop")))
	require.Len(t, s.deployments(), 1)
	sent := s.deployments()[0]
	assert.Contains(t, sent.Body, `"replicas":{"value":3}`)

	var rendered []struct {
		Name       string
		Properties json.RawMessage
	}
	var body struct{ Properties json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(s.run(0, append(files, "render", "repo/live/main.bicep")...)), &rendered))
	require.NoError(t, json.Unmarshal([]byte(strings.Replace(sent.Body, "hush-from-the-vault", "[secret]", 1)), &body))
	assert.Equal(t, "/subscriptions/lab/providers/microsoft.resources/deployments/"+rendered[0].Name, sent.ID)
	assert.JSONEq(t, string(body.Properties), string(rendered[0].Properties), "render shows what is sent")

	s.Vault.Set("key", "hush-rotated")
	r.ask(0, "sync")
	assert.Contains(t, s.deployments()[1].Body, "hush-rotated")
	assert.NotContains(t, r.log()+s.stored(), "hush-")
}

func TestAnInvalidCommitDeploysNothing(t *testing.T) {
	s := newScene(t)
	outside := s.write("outside.json", app("outside", "outside:1"))
	s.push("web.json", app("web", "web:1"), "z.json", app("z", "z:1"))
	r := s.start("--prune")
	r.ask(0, "sync")

	for _, c := range []struct{ file, content, want string }{
		{"z.json", "{\n// fine\n\"a\": 1 2}", "z.json:3: not valid JSON"},
		{"z.json", strings.Replace(app("z", "z:1"), `"parameters": {}`, `"parameters": {"size": {"type": "int"}}`, 1), "z.json:4: the parameter size has no value"},
		{"z.json", app("z", strings.Repeat("z", 1<<20)), "larger than ARM's limit of 1 MB"},
		{"z.bicep", "\noutput a string = nothing", "z.bicep:2: BCP057"},
		{"z.bicep", "output a string = loadTextContent('../outside.json')", `z.bicep:1: "../outside.json" leads out of the repository`},
	} {
		s.push("web.json", app("web", "web:2"), c.file, c.content)
		assert.Contains(t, r.ask(1, "sync"), c.want)
		s.git("rm", c.file)
	}
	require.NoError(t, os.Symlink(outside, filepath.Join(s.repo.Dir, "link.json")))
	s.push()
	assert.Contains(t, r.ask(1, "sync"), "link.json: this leads out of the repository")
	s.push("web.json", "", "link.json", "", "README.md", "Nothing is left")
	assert.Contains(t, r.ask(1, "sync"), "there is no ARM template")

	assert.Equal(t, state.Healthy, r.status().Current.State)
	assert.Equal(t, []string{"web:1", "z:1"}, []string{s.web(), s.ARM.Image(appID("dev", "z"))})
	assert.Len(t, s.deployments(), 2)
}

func TestPruning(t *testing.T) {
	const store = `{"$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
		"resources": [{"type": "Microsoft.Storage/storageAccounts", "name": "data"}]}`
	for name, flags := range map[string][]string{"by default": nil, "when asked": {"--prune"}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.ARM.Add(appID("dev", "foreign"), map[string]any{"name": "foreign"})
			s.push("web.json", app("web", "web:1"), "old.json", app("old", "old:1"), "store.json", store)
			r := s.start(flags...)
			r.ask(0, "sync")
			// web only moves, and is spelt another way.
			s.push("old.json", "", "store.json", "", "web.json", "", "moved/web.json", app("WEB", "web:1"))
			r.ask(0, "sync")
			assert.Equal(t, flags != nil, s.ARM.Image(appID("dev", "old")) == "")
			assert.Equal(t, "web:1", s.web())
			assert.Len(t, s.ARM.IDs("foreign"), 1)
			assert.Len(t, s.ARM.IDs("storageAccounts/data"), 1)
			assert.Contains(t, r.log(), "storageAccounts/data was removed from the repository, and is left in Azure")
		})
	}
}

func TestACommitThatDeploysNoResourcePrunesNothing(t *testing.T) {
	s := newScene(t)
	s.release("web:1")
	r := s.start("--prune")
	r.ask(0, "sync")
	s.push("web.json", "", "types.bicep", "// Nothing is left\n")
	r.ask(0, "sync")
	require.Equal(t, "web:1", s.web())

	s.push("new.json", app("new", "new:1"))
	r.ask(0, "sync")
	assert.Empty(t, s.web(), "it was not forgotten")
}

// See pulumi/pulumi-azure-native#2779.
func TestARevisionThatNeverStartsBlocksPromotionAndPruning(t *testing.T) {
	s := newScene(t)
	s.push("web.json", app("web", "web:1"), "old.json", app("old", "old:1"))
	r := s.start("--prune", "--health-timeout", "2s", "--promote-to", "published")
	r.ask(0, "sync")

	s.ARM.SetRevision("web:exits", azure.Revision{RunningState: "Running"})
	commit := s.push("web.json", app("web", "web:exits"), "old.json", "")
	assert.Contains(t, r.ask(1, "sync"), "revision web--0000002 is not ready")
	r.ask(1, "sync")
	published, err := os.ReadFile(filepath.Join(s.dir, "published", "promotion.json"))
	require.NoError(t, err)
	assert.NotContains(t, string(published), commit)
	assert.Equal(t, "old:1", s.ARM.Image(appID("dev", "old")))
	assert.Len(t, s.deployments(), 3, "deploying it again would not help")

	s.ARM.SetRevision("web:exits", healthyRevision)
	r.ask(0, "sync")
	assert.Empty(t, s.ARM.Image(appID("dev", "old")))
}

// See Azure/azure-rest-api-specs#29102.
func TestRunningStatesThatTheSpecificationLacks(t *testing.T) {
	for runningState, want := range map[string]struct {
		code   int
		waited bool
	}{"ActivationFailed": {1, false}, "RunningAtMaxScale": {0, false}, "ScaledToZero": {0, false}, "Hibernating": {1, true}} {
		t.Run(runningState, func(t *testing.T) {
			s := newScene(t)
			s.ARM.SetRevision("web:1", azure.Revision{RunningState: runningState, Ready: true})
			s.release("web:1")
			r := s.start("--health-timeout", map[bool]string{true: "2s", false: "1h"}[want.waited])
			printed := r.ask(want.code, "sync")
			if want.code != 0 {
				assert.Contains(t, printed, "has the running state "+runningState)
			}
			if want.waited {
				history := r.status().History
				assert.GreaterOrEqual(t, history[0].Time.Sub(history[1].Time), 2*time.Second)
			}
		})
	}
}

// See Azure/bicep-deploy#328.
func TestALostResponseCausesNoSecondDeployment(t *testing.T) {
	for name, lagging := range map[string]bool{"it has ended": false, "it still runs, and reads lag": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: "/deployments/", Times: 1, Lost: true})
			release := func() {}
			if lagging {
				lag := sync.OnceFunc(func() {
					s.ARM.Fail(azure.Fault{Method: http.MethodGet, IDPart: "/deployments/", Times: 2, Status: 404, Code: "DeploymentNotFound"})
				})
				s.Observe(func(r *http.Request) {
					if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/whatIf") {
						lag()
					}
				})
				release = s.ARM.Hold()
			}
			commit := s.release("web:1")
			r := s.start()
			s.until("the retry has conflicted with the first request", func() bool {
				requests := s.ARM.Requests("/deployments/")
				return !lagging || len(requests) > 0 && requests[len(requests)-1].Status == http.StatusConflict
			})
			release()
			r.reaches(commit, state.Healthy)
			assert.Len(t, s.deployments(), 1)
			assert.NotContains(t, r.log(), "failed")
		})
	}
}

// See microsoft/azure-container-apps#650.
func TestAReusedRevisionSuffixShowsTheCauseAndBacksOff(t *testing.T) {
	s := newScene(t)
	release := func(suffix string) string {
		return s.push("web.json", app("web", "web:"+suffix, `"revisionSuffix": "`+suffix+`", `))
	}
	first := release("foo")
	r := s.start("--interval", "1s")
	assert.Contains(t, r.reaches(first, state.Healthy).Warnings[0], "web.json:9: a revisionSuffix can be used only once")
	r.reaches(release("bar"), state.Healthy)
	revert := release("foo")

	var waits []time.Duration
	s.until("it has failed three times", func() bool {
		failed := r.reaches(revert, state.Failed)
		assert.Equal(t, "web.json: ContainerAppOperationError: field 'template.revisionsuffix' is invalid: revision with suffix foo already exists", failed.Message)
		if wait := failed.Retry.Sub(failed.Since).Round(time.Second); len(waits) == 0 || wait != waits[len(waits)-1] {
			waits = append(waits, wait)
		}
		return waits[len(waits)-1] >= 4*time.Second
	})
	assert.Subset(t, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}, waits)
	for _, sent := range s.deployments() {
		assert.Regexp(t, `^"revisionSuffix":"(foo|bar)"$`, regexp.MustCompile(`"revisionSuffix":"\w*"`).FindString(sent.Body))
	}

	r.reaches(s.release("web:foo"), state.Healthy)
}

func TestThrottlingAndExpiredTokensAreSurvived(t *testing.T) {
	s := newScene(t)
	s.ARM.TokenLife = 4 * time.Second
	for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodGet} {
		s.ARM.Fail(azure.Fault{Method: method, IDPart: "/deployments/", Times: 2, Status: 429, Code: "TooManyRequests"})
	}
	s.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: "/deployments/", Times: 1, Status: 401, Code: "ExpiredAuthenticationToken"})
	s.ARM.Fail(azure.Fault{Method: http.MethodPut, IDPart: "/deployments/", Times: 1, Status: 503, Code: "ServiceUnavailable"})
	commit := s.release("web:1")
	r := s.start()
	r.reaches(commit, state.Healthy) // which has outlasted the first token
	assert.Len(t, s.deployments(), 1)
	assert.NotContains(t, r.log(), "failed")
}

func TestADeploymentThatHangsIsCancelled(t *testing.T) {
	s := newScene(t)
	release := s.ARM.Hold()
	commit := s.release("web:1")
	r := s.start("--deploy-timeout", "2s")
	assert.Contains(t, r.reaches(commit, state.Failed).Message, "cancelled")
	release()
	r.ask(0, "sync") // which does not wait for the back-off
}

func TestFailingSyncsBackOff(t *testing.T) {
	s := newScene(t)
	r := s.start("--interval", "1s") // the repository is empty
	s.until("the third wait is longer", func() bool { return strings.Contains(r.log(), `"failures":3,"retryIn":"4s"`) })
	assert.Contains(t, r.status().Error, "has no branch main")
}
