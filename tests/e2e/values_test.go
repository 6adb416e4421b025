package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func TestValuesReachTheWorkloads(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev")
	s.write("ca.pem", strings.ReplaceAll(theLab.Git.CA, "\n", "\r\n"))
	s.writeFleet(oneCluster(`
    values:
      account: 012345678901
      version: 1.30
      answer: no
      certificate: {file: ca.pem}
      subnets: [a, b]
      colour: red
    helmValues: {brokers: "b1:9092,b2:9092", replicas: 3, tag: 1.30}
`))
	s.push(
		"apps/config.yaml", configMap("app", "account: ${account_json}", "version: ${version_json}", "answer: ${answer_json}",
			"certificate: ${certificate_json}", "subnets: ${subnets_json}", "colour: ${colour}", "script: echo $${HOME}"),
		"apps/child.yaml", nested("child", "child"),
		"child/config.yaml", configMap("child", "colour: ${colour}"))
	s.rollout()

	for key, want := range map[string]string{
		"account": "012345678901", "version": "1.30", "answer": "no", "certificate": theLab.Git.CA, "subnets": `["a","b"]`, "script": "echo ${HOME}",
	} {
		assert.Equal(t, want, s.get("dev", "default/configmap/app", ".data."+key), key)
	}
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte("brokers: b1:9092,b2:9092\nreplicas: 3\ntag: \"1.30\"\n")),
		s.get("dev", "flux-system/secret/platform-helm-values", `.data.values\.yaml`))

	// A changed value is there, in nested folders too, by the time the rollout returns.
	uid := s.get("dev", "flux-system/configmap/platform-values", ".metadata.uid")
	s.edit("colour: red", "colour: blue")
	changed := s.rollout()
	assert.Equal(t, "blue", s.get("dev", "default/configmap/app", ".data.colour"))
	assert.Equal(t, "blue", s.get("dev", "default/configmap/child", ".data.colour"))
	assert.Equal(t, uid, s.get("dev", "flux-system/configmap/platform-values", ".metadata.uid"), "the ConfigMap was replaced")
	assert.NotContains(t, changed.progress, "installing Flux")

	// Rolling out again writes nothing.
	const versions = "get -n flux-system configmaps,secrets,deployments,gitrepositories,kustomizations -o jsonpath={.items[*].metadata.resourceVersion}"
	before := s.kubectl("dev", versions)
	require.NotEmpty(t, before)
	again := s.rollout().of("dev")
	assert.Equal(t, rollout.Healthy, again.State)
	assert.False(t, again.Changed)
	assert.Equal(t, before, s.kubectl("dev", versions))

	s.kubectl("dev", "annotate -n flux-system configmap/platform-values backup=daily")
	assert.Equal(t, rollout.Healthy, s.fleet(0, "status").of("dev").State, "an annotation is no edit of the values")

	// But it does put back what was deleted or changed by hand.
	for manualChange, message := range map[string]string{
		"delete kustomization/platform-apps":                          "Kustomization flux-system/platform-apps is missing",
		"delete deployment/kustomize-controller":                      "Deployment flux-system/kustomize-controller is missing",
		`patch configmap/platform-values -p {"data":{"colour":"x"}}`:  "ConfigMap flux-system/platform-values was changed by hand",
		`patch configmap/platform-values -p {"data":{"answer":null}}`: "ConfigMap flux-system/platform-values was changed by hand",
	} {
		s.kubectl("dev", "-n flux-system "+manualChange)
		assert.Contains(t, s.fleet(0, "status").of("dev").Message, message)
		s.rollout()
	}
	assert.Equal(t, "blue", s.get("dev", "flux-system/configmap/platform-values", ".data.colour"))
}

func TestASecretIsNeverStoredOrPrintedInPlainText(t *testing.T) {
	const fromEnv, fromStack, inHelm = "marked-9f3a7c51-env", "marked-1b64e0d2-stack", "marked-77c0aa19-helm"
	s := newSceneWithFlux(t, "dev")
	s.env = []string{"DB=" + fromEnv, "HELM=" + inHelm, "GIT_PASSWORD=" + theLab.Git.Password, "PULUMI_CONFIG_PASSPHRASE=sesame"}
	s.deployNetwork("sesame", pulumi.Map{"token": pulumi.ToSecret(fromStack), "vpcId": pulumi.String("vpc-1")})
	s.write("ca.pem", theLab.Git.CA)
	s.writeFleet("backend: file://state\nsecretsProvider: passphrase\n" + oneCluster(`
    values:
      token: {stack: organization/network/dev, output: token}
      vpc_id: {stack: organization/network/dev, output: vpcId}
    secrets: {db: {env: DB}}
    helmValues: {auth: {password: {$ref: {env: HELM}}}}
`))
	s.edit("url: "+s.repo.URL, "url: "+theLab.Git.HTTPS+s.repo.Path+", username: lab, password: {env: GIT_PASSWORD}, ca: {file: ca.pem}")
	s.push("apps/secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: app, namespace: default}\nstringData:\n  all: ${db} ${token} ${vpc_id}\n")

	commandLines := watchCommandLines(t)
	s.rollout()
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(fromEnv+" "+fromStack+" vpc-1")), s.get("dev", "default/secret/app", ".data.all"))
	assert.Empty(t, s.get("dev", "flux-system/configmap/platform-values", ".data.token"), "a secret output is a secret, wherever it is listed")

	// Objects are named after a short secret, after a part of a long one, and after one that is then rotated.
	s.env = append(s.env, "PIN=7q7", "TENANT=zorblat")
	s.edit("secrets: {", "secrets: {pin: {env: PIN}, tenant: {env: TENANT}, ")
	s.push("apps/named.yaml", configMap(`"cfg-${tenant}"`, "a: b")+"---\n"+configMap(`"x${pin}x-${db:7:6}"`, "a: b"))
	s.rollout()
	s.exits(0, fluxfleet, "drift")
	s.kubectl("dev", `patch configmap cfg-zorblat -p {"data":{"a":"c"}}`)
	assert.Contains(t, s.exits(3, fluxfleet, "drift").stdout, "~ ConfigMap default/cfg-[secret]")
	s.env = append(s.env, "TENANT=quuxify")
	assert.Contains(t, s.exits(0, fluxfleet, "plan").stdout, "+ ConfigMap default/cfg-[secret]\n    - ConfigMap default/cfg-[secret]")
	s.push("apps/named.yaml", configMap(`"${db:7:6}_x${pin}x"`, "a: b"))
	assert.Contains(t, s.exits(1, fluxfleet, "rollout").stderr, "[secret]_x[secret]x")
	assert.Contains(t, s.fleet(1, "rollout", "--skip-checks").of("dev").Message, "[secret]_x[secret]x")
	s.git("rm", "apps/named.yaml")

	// Flux quotes the secret in this error.
	s.push("apps/bad.yaml", configMap(`"${db}_"`, "a: b"))
	assert.Contains(t, s.fleet(1, "rollout", "--skip-checks").of("dev").Message, "[secret]_")
	s.push("apps/more.yaml", configMap("more", "a: b"))
	s.fleet(1, "rollout", "--skip-checks") // Pulumi now reads that error back, with the object's status
	s.fleet(0, "status")
	s.exits(0, fluxfleet, "render", "-o", "json")
	s.env = s.env[1:]
	assert.Equal(t, rollout.Unhealthy, s.fleet(0, "status").of("dev").State, "status needs no secret")

	places := map[string]string{"output": s.transcript.String(), "command lines": commandLines()}
	require.Contains(t, places["command lines"], "--stack dev.sync")
	for _, dir := range []string{s.dir, os.Getenv("PULUMI_HOME")} {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path) // another test's Pulumi may have removed it
				places[path] = string(content)
			}
			return nil
		}))
	}
	require.Contains(t, places, filepath.Join(s.dir, "state/.pulumi/stacks/test/dev.sync.json"))
	for place, content := range places {
		for _, secret := range []string{fromEnv, fromStack, inHelm, theLab.Git.Password, "zorblat", "quuxify", "x7q7x", "9f3a7c_"} {
			assert.False(t, strings.Contains(content, secret) || strings.Contains(content, base64.StdEncoding.EncodeToString([]byte(secret))),
				"%s is in %s", secret, place)
		}
	}
}

// watchCommandLines gathers the arguments of this test's descendants, until the result is called.
func watchCommandLines(t *testing.T) func() string {
	var lines strings.Builder
	var watcher sync.WaitGroup
	done := make(chan struct{})
	stop := sync.OnceValue(func() string {
		close(done)
		watcher.Wait()
		return lines.String()
	})
	t.Cleanup(func() { stop() })
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
			for family := []*process.Process{{Pid: int32(os.Getpid())}}; len(family) > 0; {
				line, _ := family[0].Cmdline() // it may have ended
				children, _ := family[0].Children()
				lines.WriteString(line + "\n")
				family = append(family[1:], children...)
			}
		}
	})
	return stop
}
