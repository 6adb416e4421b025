package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func call(t *testing.T, line string) (code exit, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(t.Context(), strings.Fields(line), &out, &errs)
	return code, out.String(), errs.String()
}

func TestRender(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("web.json", []byte(`{"$schema": "deploymentTemplate.json#", "parameters": {
		"image": {"type": "string"}, "key": {"type": "securestring"}}}`), 0o600))
	code, stdout, stderr := call(t, "render web.json --secret-parameter key=env:NOT_READ")
	assert.Zero(t, code)
	assert.Contains(t, stderr, "warning: web.json:2: the parameter image has no value")
	var deployments []struct {
		Name       string
		Properties struct {
			Mode       string
			Parameters json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &deployments))
	assert.Regexp(t, `^web-[0-9a-f]{12}$`, deployments[0].Name)
	assert.Equal(t, "Incremental", deployments[0].Properties.Mode)
	assert.JSONEq(t, `{"key": {"value": "[secret]"}}`, string(deployments[0].Properties.Parameters))
}

func TestAFailurePrintsOnce(t *testing.T) {
	t.Setenv(tokenVariable, "token")
	const cause = "the state cannot be reached"
	failedSync := func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"state": "error", "message": "` + cause + `", "error": "` + cause + `"}`))
	}
	failedRequest := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, cause, http.StatusServiceUnavailable)
	}
	for name, standInAgent := range map[string]http.HandlerFunc{"the sync fails": failedSync, "the request fails": failedRequest} {
		server := httptest.NewServer(standInAgent)
		code, stdout, stderr := call(t, "sync --url "+server.URL)
		server.Close()
		assert.Equal(t, exitFailed, code, name)
		assert.Equal(t, 1, strings.Count(stdout+stderr, cause), "%s:\n%s%s", name, stdout, stderr)
	}
}

func TestBadInput(t *testing.T) {
	t.Setenv(tokenVariable, "token")
	const agent = "run --repository https://example.com/a/b --resource-group /subscriptions/0/resourceGroups/g --state s --users u "
	for line, want := range map[string]string{
		"render":                                                  "See `fluxfleet-agent render --help`",
		"render nowhere":                                          "nowhere: there is no such file",
		"render main.go":                                          "no ARM template",
		"run":                                                     "--users: the page and the API need sign-in",
		"status --url http://agent.example.com":                   "unencrypted",
		"status -o yaml":                                          "use text or json",
		agent:                                                     "there is no file u",
		agent + "--branch a --tag b":                              "are mutually exclusive",
		agent + "--commit abc":                                    "give all 40 digits",
		agent + "--path ../x":                                     "outside the repository",
		agent + "--interval 10ms":                                 "--interval: 10ms is too short",
		agent + "--drift ignore":                                  "use correct or report",
		agent + "--git-password hush":                             "give the secret's location",
		agent + "--secret-parameter a=hush":                       "give the secret's location",
		agent + "--parameter hush":                                "write NAME=VALUE",
		agent + "--parameter a=1 --parameter A=2":                 "A is given twice",
		agent + "--repository git@example.com:a/b":                "add --git-ssh-key",
		agent + "--repository https://hush@a.com/b":               "contains a token",
		agent + "--state https://a.example.com/c?hush":            "contains a token",
		agent + "--promote-from a --promote-to a":                 "wait for itself",
		agent + "--commit-status github":                          "add --status-token",
		agent + "--subscription 1":                                "the resource group is in another",
		agent + "--git-password https://example.com/secrets/hush": "give the secret's location",
		agent + "--repository http://a.com/b --git-password env:TOKEN": "unencrypted",
	} {
		code, stdout, stderr := call(t, line)
		assert.Equal(t, exitBadInput, code, line)
		assert.Empty(t, stdout, line)
		assert.Contains(t, stderr, want, line)
		assert.NotContains(t, stderr, "hush", line)
	}
}
