package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
)

const kubeconfig = `current-context: "kind: dev, #1"
clusters:
  - {name: a, cluster: {server: "https://127.0.0.1:1"}}
  - {name: b, cluster: {server: "https://127.0.0.1:2"}}
  - {name: c, cluster: {server: "https://127.0.0.1:3"}}
contexts:
  - {name: "kind: dev, #1", context: {cluster: a}}
  - {name: same-again, context: {cluster: a}}
  - {name: "arn:aws:eks:eu-west-1:012345678901:cluster/prod", context: {cluster: b}}
  - {name: "arn:aws:eks:us-east-1:012345678901:cluster/Prod", context: {cluster: c}}
  - {name: dangling, context: {cluster: gone}}
`

func TestInitWritesAValidFleetFile(t *testing.T) {
	inFleet(t, map[string]string{"config": kubeconfig})
	code, _, stderr := command(t, "init --kubeconfig config --git https://git.example.com/acme/platform --path clusters/${cluster_name}")
	require.Zero(t, code, stderr)
	f, err := fleet.Load("fleet.yaml")
	require.NoError(t, err)
	assert.Equal(t, []string{"Prod-2", "kind-dev-1", "prod"}, f.Names())
	assert.Equal(t, "kind: dev, #1", f.Clusters["kind-dev-1"].Kubernetes.Context)
	assert.Equal(t, "clusters/${cluster_name}", f.Clusters["prod"].Syncs["platform"].Kustomizations["all"].Path)

	_, offered, _ := command(t, "__complete skip p")
	assert.Contains(t, offered, "Prod-2\nkind-dev-1\nprod\n")
	_, offered, _ = command(t, "__complete rollout --from f")
	assert.Contains(t, offered, "first\nrest\n")

	before, err := os.ReadFile("fleet.yaml")
	require.NoError(t, err)
	for line, want := range map[string]string{
		"init --kubeconfig config":                                  "already exists, and was not overwritten",
		"init -f new.yaml --kubeconfig config --context same-agaim": `did you mean "same-again"`,
		"init -f new.yaml --kubeconfig none":                        "cannot be read",
		"init -f new.yaml --kubeconfig config --git what":           "--git",
		"init -f new.yaml --kubeconfig config --context dangling":   "refers to a cluster that is not in the kubeconfig",
	} {
		code, _, stderr := command(t, line)
		assert.Equal(t, 2, code, line)
		assert.Contains(t, stderr, want)
	}
	after, err := os.ReadFile("fleet.yaml")
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.NoFileExists(t, "new.yaml")

	for _, flags := range []string{"-f bare.yaml", "-f ssh.yaml --git git@git.example.com:acme/platform.git"} {
		code, _, stderr = command(t, "init --kubeconfig config "+flags)
		require.Zero(t, code, stderr)
		_, err = fleet.Load(strings.Fields(flags)[1])
		assert.NoError(t, err)
	}
}

func TestInitSkipsTheApprovalOnlyForAContextThatWasPutFirst(t *testing.T) {
	const prod = "arn:aws:eks:eu-west-1:012345678901:cluster/prod"
	for flags, want := range map[string][]string{
		"":                  nil,
		"--context " + prod: nil,
		"--context " + prod + " --context " + prod: nil,
		"--context same-again --context " + prod:   {"same-again"},
	} {
		t.Run(flags, func(t *testing.T) {
			inFleet(t, map[string]string{"config": strings.Replace(kubeconfig, "kind: dev, #1", prod, 1)})
			code, _, stderr := command(t, "init --kubeconfig config "+flags)
			require.Zero(t, code, stderr)
			f, err := fleet.Load("fleet.yaml")
			require.NoError(t, err)
			var unapproved []string
			for _, wave := range f.Members() {
				if !wave.Approval {
					unapproved = append(unapproved, wave.Clusters...)
				}
			}
			assert.Equal(t, want, unapproved)
		})
	}
}

func TestDoctorContinuesAfterEachFailure(t *testing.T) {
	inFleet(t, map[string]string{"config": kubeconfig, "fleet.yaml": `name: acme
clusters:
  down: {flux: {install: false}, kubernetes: {kubeconfig: config}}
  lost: {flux: {install: false}, kubernetes: {kubeconfig: config}, secrets: {a: {env: NOT_SET}}}
`})
	t.Setenv("PATH", "")
	t.Setenv("CI", "true")
	code, stdout, _ := command(t, "doctor")
	assert.Equal(t, 1, code)
	for _, want := range []string{
		"✓ pulumi .*will download it", "✗ backend .*name a backend", "✓ provider kubernetes .*pulumi plugin install",
		"✗ cluster down .*cannot reach the cluster.*your sign-in", "✗ cluster lost .*NOT_SET is not set",
	} {
		assert.Regexp(t, want, stdout)
	}
}
