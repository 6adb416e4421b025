package agent

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// withSecrets is the app web, with a secure parameter in one of its secrets and in a variable.
func withSecrets(image string) string {
	return strings.NewReplacer(
		`"parameters": {}`, `"parameters": {"database": {"type": "securestring"}}`,
		`"ingress"`, `"secrets": [{"name": "db", "value": "[parameters('database')]"}], "ingress"`,
		`"name": "main"`, `"name": "main", "env": [{"name": "DATABASE", "value": "[parameters('database')]"}]`,
	).Replace(app("web", image))
}

func secretFile(secret string) string {
	return `{"parameters": {"database": {"value": "` + secret + `"}}}`
}

func TestTheDiffOnTheCommandLine(t *testing.T) {
	s := newScene(t)
	first := s.push("web.json", withSecrets("web:1"), "web.parameters.json", secretFile("hush-the-first"), "old.json", app("old", "old:1"))
	r := s.start("--approval", "--prune")
	r.ask(3, "sync")
	printed := r.ask(3, "diff")
	assert.Contains(t, printed, "+ Microsoft.App/containerApps/web\n")
	r.ask(0, "approve", first)
	assert.Contains(t, r.ask(0, "diff"), "No changes.\nWhat-if noise is hidden")

	s.push("web.json", withSecrets("web:2"), "web.parameters.json", secretFile("hush-another"), "old.json", "")
	r.ask(3, "sync")
	printed += r.ask(3, "diff", "--noise") + r.ask(3, "diff", "-o", "json")
	changes, noise, _ := strings.Cut(r.ask(3, "diff", "--noise"), "Noise:")
	assert.Contains(t, changes, `~ Microsoft.App/containerApps/web
-     properties.template.containers.0.env.0.value: "[secret]"
+     properties.template.containers.0.env.0.value: "[secret]"
-     properties.template.containers.0.image: "web:1"
+     properties.template.containers.0.image: "web:2"
- Microsoft.App/containerApps/old
`)
	assert.Contains(t, noise, `properties.runningStatus: "Running"`)

	local := s.run(3, "diff", "repo", "--resource-group", group("dev"))
	assert.Contains(t, local, `image: "web:2"`)
	assert.NotContains(t, printed+local+r.log()+s.stored(), "hush-")

	s.write("repo/web.json", app("web", "[uniqueString('x')]"))
	s.write("repo/web.parameters.json", "{}")
	assert.Contains(t, s.run(1, "diff", "repo", "--resource-group", group("dev")), "what-if failed for web.json: InvalidTemplate", "although it answered 200")
}

func TestASecretThatACommitReplacesWithPlainTextStaysMasked(t *testing.T) {
	s := newScene(t)
	s.push("web.json", withSecrets("web:1"), "web.parameters.json", secretFile("hush-the-first"))
	r := s.start()
	r.ask(0, "sync")
	r.ask(0, "pause", "--reason", "to see the diff")
	s.push("web.json", strings.ReplaceAll(withSecrets("web:1"), "[parameters('database')]", "none"), "web.parameters.json", secretFile("unused"))
	r.ask(3, "sync")
	printed := r.ask(3, "diff")
	assert.Contains(t, printed, `env.0.value: "none"`)
	assert.NotContains(t, printed+s.stored(), "hush-")
}

// See Azure/arm-template-whatif#331.
func TestNoiseCausesNoDeploymentAndNoApproval(t *testing.T) {
	s := newScene(t)
	// This default is not on the built-in list, so the agent must learn that it is noise.
	s.ARM.AddDefault("terminationGracePeriodSeconds", 30)
	first := s.release("web:1")
	r := s.start("--approval")
	r.ask(3, "sync")
	r.ask(0, "approve", first)
	r.ask(0, "sync")
	second := s.push("README.md", "Hello", "package.json", `{"name": "shop"}`)
	assert.Contains(t, r.ask(0, "sync"), second[:12]+" healthy")
	noise := r.ask(0, "diff", "--noise")
	assert.Contains(t, noise, "runningStatus")
	assert.Contains(t, noise, "terminationGracePeriodSeconds")
	assert.Len(t, s.deployments(), 1)
}

func TestDriftIsCorrectedOrReported(t *testing.T) {
	for _, choice := range []string{"correct", "report"} {
		t.Run(choice, func(t *testing.T) {
			s := newScene(t)
			commit := s.push("web.json", app("web", "web:1"), "other.json", app("other", "other:1"))
			r := s.start("--drift", choice, "--interval", "1s")
			r.reaches(commit, state.Healthy)
			require.NoError(t, s.ARM.SetImage(appID("dev", "web"), "web:by-hand"))
			if choice == "report" {
				assert.Contains(t, r.reaches(commit, state.Drifted).Message, "differs from the commit in web")
				r.ask(3, "sync")
				assert.Equal(t, "web:by-hand", s.web())
				require.NoError(t, s.ARM.SetImage(appID("dev", "web"), "web:1"))
				r.reaches(commit, state.Healthy)
				return
			}
			s.until("the change is undone", func() bool { return s.web() == "web:1" })
			r.reaches(commit, state.Healthy)
			s.ARM.Add(appID("dev", "web"), nil)
			s.until("the app is made again", func() bool { return s.web() == "web:1" })
			r.reaches(commit, state.Healthy)
			assert.Len(t, s.deployments(), 4, "the other template is sent once")
		})
	}
}
