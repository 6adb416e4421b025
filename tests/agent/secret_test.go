package agent

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

var withAuth = []string{"--approval", "--secret-parameter", "auth=file:auth"}

// usingAuth is the app web with the secure parameter auth, and more fields in its container.
func usingAuth(image, fields string) string {
	return strings.NewReplacer(
		`"parameters": {}`, `"parameters": {"auth": {"type": "securestring"}}`,
		`"name": "main"`, `"name": "main", `+fields,
	).Replace(app("web", image))
}

// inArgumentsAndAProbe puts the secret where apps usually have one, and where they do not.
const inArgumentsAndAProbe = `"args": ["--auth", "[parameters('auth')]"],
	"probes": [{"httpGet": {"port": 80, "path": "[concat('/hush/', parameters('auth'))]"}}]`

// deployAuth starts an agent, and has it deploy a template with a secret.
func (s *scene) deployAuth(secret, template string, flags ...string) *replica {
	s.write("auth", secret)
	commit := s.push("web.json", template)
	r := s.start(append(flags, withAuth...)...)
	r.ask(3, "sync")
	r.ask(0, "approve", commit)
	return r
}

// shown returns all that a viewer, or a reader of the logs, can see.
func (r *replica) shown() string {
	code, page := r.request(http.MethodGet, "/", "", "Authorization", "Bearer token-of-the-viewer")
	require.Equal(r.t, http.StatusOK, code)
	status, err := json.Marshal(r.status())
	require.NoError(r.t, err)
	return page + string(status) + r.log()
}

func TestASecretStaysMaskedAfterItsRotation(t *testing.T) {
	for name, secret := range map[string]string{"long": "hush-the-first", "short": "k9"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			r := s.deployAuth(secret, usingAuth("web:1", inArgumentsAndAProbe))
			shown := r.shown() + s.stored()
			s.push("web.json", usingAuth("web:2", `"args": ["--verbose"]`))
			r.ask(3, "sync")
			r.ask(0, "pause", "--reason", "to keep the old secret live")
			s.write("auth", "another-altogether")
			r.stop()

			r = s.start(withAuth...)
			r.ask(3, "sync")
			printed := r.ask(3, "diff", "--noise")
			assert.Contains(t, printed, `-     properties.template.containers.0.args.1: "[secret]"`)
			assert.Contains(t, printed, `+     properties.template.containers.0.args.0: "--verbose"`)
			assert.Contains(t, printed, `-     properties.template.containers.0.image: "web:1"`)
			assert.NotContains(t, shown+printed+r.shown()+s.stored(), "hush")
		})
	}
}

func TestASecretStaysMaskedAfterAFailedDeploymentThatDroppedIt(t *testing.T) {
	s := newScene(t)
	r := s.deployAuth("hush-the-first", usingAuth("web:1", inArgumentsAndAProbe))
	broken := s.release("")
	r.ask(3, "sync")
	r.ask(1, "approve", broken)
	r.reaches(broken, state.Failed)

	s.release("web:3")
	r.ask(1, "sync")
	printed := r.ask(3, "diff", "--noise")
	assert.Contains(t, printed, "containers.0.probes")
	assert.NotContains(t, printed+r.shown()+s.stored(), "hush")
}

func TestTheDiffOfLocalFilesMasksOldArguments(t *testing.T) {
	s := newScene(t)
	s.deployAuth("hush-the-first", usingAuth("web:1", `"args": ["--auth", "[parameters('auth')]"]`))
	s.write("repo/web.json", app("web", "web:2"))
	assert.Contains(t, s.run(3, "diff", "repo", "--resource-group", group("dev")), `args: ["[secret]","[secret]"]`)
}

func TestAStateWithoutPlacesLearnsThemFromTheCurrentCommit(t *testing.T) {
	s := newScene(t)
	s.deployAuth("hush-the-first", usingAuth("web:1", inArgumentsAndAProbe), "--state", "kept").stop()
	data, err := os.ReadFile(filepath.Join(s.dir, "kept", "state.json"))
	require.NoError(t, err)
	var stored map[string]any
	require.NoError(t, json.Unmarshal(data, &stored))
	delete(stored, "secretPlaces")
	data, err = json.Marshal(stored)
	require.NoError(t, err)
	s.write("kept/state.json", string(data))

	s.write("auth", "another-altogether")
	second := s.release("web:2")
	r := s.start("--state", "kept", "--secret-parameter", "auth=file:auth")
	r.reaches(second, state.Healthy)
	data, err = os.ReadFile(filepath.Join(s.dir, "kept", "state.json"))
	require.NoError(t, err)
	assert.Contains(t, string(data), "probes.*.httpget.path")
	assert.NotContains(t, string(data), "hush")
}

func TestAFailureFromBeforeARotationIsNotQuoted(t *testing.T) {
	s := newScene(t)
	flags := []string{"--secret-parameter", "auth=file:auth", "--lease", "2s"}
	// ARM refuses a revision suffix that was used before, and quotes it.
	const suffix = `"revisionSuffix": "[parameters('auth')]", "containers"`
	s.write("auth", "hush-the-first")
	s.push("web.json", strings.Replace(usingAuth("web:1", `"args": []`), `"containers"`, suffix, 1))
	s.ARM.Add(appID("dev", "web")+"/revisions/web--hush-the-first", map[string]any{"name": "taken"})
	release := s.ARM.Hold()
	r := s.start(flags...)
	s.until("it is sent", func() bool { return len(s.deployments()) == 1 })
	r.kill()
	s.write("auth", "another-altogether")
	release()

	r = s.start(flags...)
	s.until("the failure is logged", func() bool { return strings.Contains(r.log(), "failed: web.json") })
	assert.Contains(t, r.log(), "see the deployment web-")
	assert.NotContains(t, r.shown()+s.stored(), "hush")
}

func TestASecretInAResourcesNameMakesTheCommitInvalid(t *testing.T) {
	s := newScene(t)
	s.write("auth", "hush-the-first")
	s.push("web.json", strings.Replace(usingAuth("web:1", `"args": []`), `"name": "web"`, `"name": "[concat('web-', parameters('auth'))]"`, 1))
	r := s.start(withAuth...)
	assert.Contains(t, r.ask(1, "sync"), "web.json: the name [concat('web-', parameters('auth'))] contains a secret")
	assert.NotContains(t, r.shown()+s.stored(), "hush")
}

func TestASecretIsFollowedThroughABicepModule(t *testing.T) {
	s := newScene(t)
	const main = `@secure()
param auth string

module web 'modules/app.bicep' = {
  name: 'web'
  params: {
    env: [
      { name: 'MODE', value: '%s' }
      { name: 'UPSTREAM', value: %s }
    ]
  }
}
`
	s.write("auth", "k9")
	first := s.push("main.bicep", fmt.Sprintf(main, "info", "'hush/${auth}'"), "modules/app.bicep", `param env array

resource app 'Microsoft.App/containerApps@2024-03-01' = {
  name: 'web'
  location: resourceGroup().location
  properties: { template: { containers: [{ name: 'main', image: 'web:1', env: env }] } }
}
`)
	r := s.start(withAuth...)
	r.ask(3, "sync")
	r.ask(0, "approve", first)
	s.push("main.bicep", fmt.Sprintf(main, "debug", "'none'"))
	r.ask(3, "sync")
	assert.Contains(t, r.ask(3, "diff"), `-     properties.template.containers.0.env.0.value: "info"
+     properties.template.containers.0.env.0.value: "debug"
-     properties.template.containers.0.env.1.value: "[secret]"
+     properties.template.containers.0.env.1.value: "none"
`)
}
