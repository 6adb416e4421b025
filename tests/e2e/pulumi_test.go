package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// project runs the pulumi command on a project of this checkout, with the stack's settings in the
// scene's file stack.yaml.
func (s *scene) project(dir string) func(code int, args ...string) string {
	s.t.Helper()
	dir, err := filepath.Abs(dir)
	require.NoError(s.t, err)
	s.env = append(s.env, "PULUMI_BACKEND_URL=file://"+filepath.Join(s.dir, "state"), "PULUMI_CONFIG_PASSPHRASE=sesame", "PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER=true")
	// Made from a copy of the project file, so that nothing is written into the checkout.
	s.write("copy/Pulumi.yaml", s.read(filepath.Join(dir, "Pulumi.yaml")))
	s.exits(0, "pulumi", "--cwd", "copy", "stack", "init", "dev")
	require.NoError(s.t, os.Rename(filepath.Join(s.dir, "copy/Pulumi.dev.yaml"), filepath.Join(s.dir, "stack.yaml")))
	return func(code int, args ...string) string {
		s.t.Helper()
		r := s.exits(code, "pulumi", append(args, "--cwd", dir, "--stack", "dev", "--config-file", filepath.Join(s.dir, "stack.yaml"), "--non-interactive")...)
		return r.stdout + r.stderr
	}
}

func TestPulumiUpOnTheRootProject(t *testing.T) {
	s := newScene(t, "dev")
	s.deployNetwork("sesame", pulumi.Map{"vpcId": pulumi.String("vpc-1"), "token": pulumi.ToSecret("from-the-network")})
	s.push("apps/config.yaml", configMap("app", "all: ${cluster_name} ${vpc_id} ${version} ${token} ${db}"))
	run := s.project("../..")
	s.write("stack.yaml", s.read("stack.yaml")+`config:
  fluxfleet:kubernetes: {kubeconfig: `+s.clusters["dev"].Kubeconfig+`}
  fluxfleet:syncs:
    platform:
      git: {url: GIT_URL}
      kustomizations: {apps: {path: apps}}
  fluxfleet:values:
    version: 1.30
    vpc_id: {stack: organization/network/dev, output: vpcId}
    token: {stack: organization/network/dev, output: token}
  fluxfleet:secrts: {}
`)
	refusal := run(1, "up", "--yes", "--skip-preview")
	assert.Contains(t, refusal, "values.version: an unquoted number")
	assert.Contains(t, refusal, `did you mean "secrets"`)

	run(0, "config", "rm", "secrts")
	run(0, "config", "set", "--path", "values.version", "--type", "string", "1.30")
	run(0, "config", "set", "--path", "secrets.db", "--secret", "from-the-config")
	run(0, "up", "--yes")
	assert.Equal(t, "dev vpc-1 1.30 from-the-network from-the-config", s.get("dev", "default/configmap/app", ".data.all"))
	run(0, "preview", "--expect-no-changes")

	run(0, "config", "set", "--path", "values.version", "v2")
	run(0, "up", "--yes", "--skip-preview")
	assert.Contains(t, s.get("dev", "default/configmap/app", ".data.all"), " v2 ", "the update waits for Flux")
	assert.NotContains(t, s.transcript.String()+s.read("state/.pulumi/stacks/fluxfleet/dev.json"), "from-the-")

	controllers := s.kubectl("dev", fluxUIDs)
	run(0, "config", "set", "--path", "flux.install", "false")
	run(0, "up", "--yes", "--skip-preview")
	assert.Equal(t, controllers, s.kubectl("dev", fluxUIDs), "install: false deleted something")
	run(0, "config", "rm", "flux")
	run(0, "up", "--yes", "--skip-preview")

	run(0, "destroy", "--yes", "--skip-preview")
	assert.Empty(t, s.kubectl("dev", "get -n flux-system deployments -o name"))
	assert.NotEmpty(t, s.get("dev", "default/configmap/app", ".data.all"))
}

func TestTheExampleProgram(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev")
	s.deployNetwork("sesame", pulumi.Map{"accountId": pulumi.String("012345678901"), "vpcId": pulumi.String("vpc-1"), "dbPassword": pulumi.ToSecret("x")})
	require.NoError(t, os.CopyFS(s.repo.Dir, os.DirFS("../../examples/fleet/manifests")))
	s.push()
	s.env = []string{"KUBECONFIG=" + s.clusters["dev"].Kubeconfig}
	run := s.project("../../examples/program")
	run(0, "config", "set", "repository", s.repo.URL)
	run(0, "up", "--yes", "--skip-preview")
	assert.Equal(t, "012345678901", s.get("dev", "shop/configmap/shop", ".data.account"))
	assert.Equal(t, "2", s.get("dev", "shop/deployment/shop", ".status.readyReplicas"))

	// The rest uses this cluster for a program that changes between updates.
	s.push("one/web.yaml", deployment("one", "1"), "two/config.yaml", configMap("two", "a: b"))
	p := &changingProgram{url: s.repo.URL, branch: "main", install: component{name: "flux"}, sync: component{name: "sync"}, images: component{name: "images"}}
	stack := s.inlineStack(p.run)
	require.NoError(t, stack.SetConfig(t.Context(), "kubernetes:kubeconfig", auto.ConfigValue{Value: s.clusters["dev"].Kubeconfig}))
	s.up(stack)
	checkRenames(s, stack, p)
	checkMove(s, stack, p)
	checkNewBranchIsAwaited(s, stack, p)
	checkKeepInstall(s, stack, p)
}

// fluxUIDs lists what an install and its syncs consist of.
const fluxUIDs = "get -n flux-system deployments,serviceaccounts,services,networkpolicies,clusterrolebindings,gitrepositories,kustomizations,crds" +
	" -o jsonpath={.items[*].metadata.uid}"

// up updates a stack, and returns the number of resources for each kind of operation.
func (s *scene) up(stack auto.Stack) map[string]int {
	s.t.Helper()
	result, err := stack.Up(s.t.Context())
	require.NoError(s.t, err)
	return *result.Summary.ResourceChanges
}

// requireUpFails requires that an update fails with a message, and leaves the same resources in the state.
func (s *scene) requireUpFails(stack auto.Stack, message string) {
	s.t.Helper()
	before := s.urnsOf(stack)
	_, err := stack.Up(s.t.Context())
	require.ErrorContains(s.t, err, message)
	require.ElementsMatch(s.t, before, s.urnsOf(stack))
}

func (s *scene) urnsOf(stack auto.Stack) []string {
	s.t.Helper()
	exported, err := stack.Export(s.t.Context())
	require.NoError(s.t, err)
	var state apitype.DeploymentV3
	require.NoError(s.t, json.Unmarshal(exported.Deployment, &state))
	var urns []string
	for _, r := range state.Resources {
		urns = append(urns, string(r.URN))
	}
	return urns
}

// forgetOutput removes an output from every resource in a stack's state.
func (s *scene) forgetOutput(stack auto.Stack, name string) {
	s.t.Helper()
	exported, err := stack.Export(s.t.Context())
	require.NoError(s.t, err)
	var state apitype.DeploymentV3
	require.NoError(s.t, json.Unmarshal(exported.Deployment, &state))
	for _, r := range state.Resources {
		delete(r.Outputs, name)
	}
	exported.Deployment, err = json.Marshal(state)
	require.NoError(s.t, err)
	require.NoError(s.t, stack.Import(s.t.Context(), exported))
}

func assertOnlyUpdates(t *testing.T, changes map[string]int) {
	t.Helper()
	assert.Subset(t, []string{"same", "update"}, slices.Collect(maps.Keys(changes)))
}

// component is how a test's program declares one.
type component struct {
	name    string
	options []pulumi.ResourceOption
}

func aliasOf(name string) []pulumi.ResourceOption {
	return []pulumi.ResourceOption{pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(name)}})}
}

// aliasHint is the Go source of aliasOf, as an error suggests it.
func aliasHint(name string) string {
	return fmt.Sprintf("pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(%q)}})", name)
}

// changingProgram has an install, the syncs one and two, and an image. Each component makes its own provider.
type changingProgram struct {
	url, branch           string
	install, sync, images component
	// team, if it has a name, holds the sync two.
	team component
	// newInstall takes the place of flux.NewInstall.
	newInstall func(*pulumi.Context, string, *flux.InstallArgs, ...pulumi.ResourceOption) (*flux.Install, error)
}

func (p *changingProgram) run(ctx *pulumi.Context) error {
	newInstall := p.newInstall
	if newInstall == nil {
		newInstall = flux.NewInstall
	}
	install, err := newInstall(ctx, p.install.name, &flux.InstallArgs{ComponentsExtra: []flux.Controller{flux.ImageReflectorController}}, p.install.options...)
	if err != nil {
		return err
	}
	syncOf := func(path, branch string) gitops.Sync {
		return gitops.Sync{Git: &gitops.Git{URL: pulumi.String(p.url), Branch: branch}, Kustomizations: map[string]gitops.Kustomization{"all": {Path: path}}}
	}
	syncs := gitops.Syncs{"one": syncOf("one", p.branch), "two": syncOf("two", "main")}
	if p.team.name != "" {
		_, err = flux.NewSync(ctx, p.team.name, &flux.SyncArgs{Syncs: gitops.Syncs{"two": syncs["two"]}}, p.team.options...)
		if err != nil {
			return err
		}
		delete(syncs, "two")
	}
	sync, err := flux.NewSync(ctx, p.sync.name, &flux.SyncArgs{Install: install, Syncs: syncs}, p.sync.options...)
	if err != nil {
		return err
	}
	images := gitops.Images{"app": {Repository: pulumi.String("example.com/app"), SemVer: "1.x"}}
	_, err = flux.NewImageAutomation(ctx, p.images.name, &flux.ImageAutomationArgs{Images: images},
		append(p.images.options, pulumi.DependsOn([]pulumi.Resource{sync}))...)
	return err
}

func checkRenames(s *scene, stack auto.Stack, p *changingProgram) {
	const imageUIDs = "get -n flux-system imagerepositories,imagepolicies -o jsonpath={.items[*].metadata.uid}"
	before := s.kubectl("dev", fluxUIDs) + s.kubectl("dev", imageUIDs)
	components := []*component{&p.install, &p.sync, &p.images}
	for _, c := range components {
		former := *c
		c.name += "-renamed"
		s.requireUpFails(stack, aliasHint(former.name))
		*c = former
	}
	for _, c := range components {
		*c = component{c.name + "-renamed", aliasOf(c.name)}
	}
	assertOnlyUpdates(s.t, s.up(stack))
	for _, c := range components {
		c.options = nil
	}
	assertOnlyUpdates(s.t, s.up(stack))
	assert.Equal(s.t, before, s.kubectl("dev", fluxUIDs)+s.kubectl("dev", imageUIDs))
}

func checkMove(s *scene, stack auto.Stack, p *changingProgram) {
	before := s.kubectl("dev", fluxUIDs)
	p.team.name = "team"
	s.requireUpFails(stack, `gitops.MovedFrom("sync-renamed")`)
	p.team.options = []pulumi.ResourceOption{gitops.MovedFrom("sync-renamed")}
	s.up(stack)
	p.team.options = nil
	assertOnlyUpdates(s.t, s.up(stack))
	assert.Equal(s.t, before, s.kubectl("dev", fluxUIDs))
}

func checkNewBranchIsAwaited(s *scene, stack auto.Stack, p *changingProgram) {
	s.git("switch", "--create", "broken")
	s.push("one/web.yaml", deployment("one", "broken"))
	s.git("switch", "main")

	// The update would otherwise wait for minutes before it fails.
	impatient := pulumi.Transformations([]pulumi.ResourceTransformation{func(r *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
		if !strings.HasSuffix(r.Type, ":Kustomization") {
			return nil
		}
		return &pulumi.ResourceTransformationResult{Props: r.Props, Opts: append(r.Opts, pulumi.Timeouts(&pulumi.CustomTimeouts{Update: "10s"}))}
	}})
	p.branch, p.sync.options = "broken", []pulumi.ResourceOption{impatient}
	s.requireUpFails(stack, "timed out waiting")

	p.branch, p.sync.options = "main", nil
	s.up(stack)
	assert.Equal(s.t, "example.com/one:1", s.get("dev", "default/deployment/one", "..image"), "the update waits for the fix too")
}

func checkKeepInstall(s *scene, stack auto.Stack, p *changingProgram) {
	before := s.kubectl("dev", fluxUIDs)
	p.newInstall = func(_ *pulumi.Context, _ string, args *flux.InstallArgs, _ ...pulumi.ResourceOption) (*flux.Install, error) {
		return flux.ExistingInstall(args), nil
	}
	s.requireUpFails(stack, "replace flux.NewInstall with flux.KeepInstall")
	p.newInstall = flux.KeepInstall
	assertOnlyUpdates(s.t, s.up(stack))
	s.up(stack)
	assert.NotContains(s.t, strings.Join(s.urnsOf(stack), " "), "Deployment", "the second update forgets the controllers")
	assert.Equal(s.t, before, s.kubectl("dev", fluxUIDs))
}

// checkTwoClustersInOneStack shows that objects of the same name in another cluster are not mistaken for a
// renamed component's. It leaves both clusters without Flux.
func checkTwoClustersInOneStack(s *scene, first, second string) {
	clusters, prefix := []string{first}, "cluster-"
	ids := map[string]pulumi.StringInput{}
	stack := s.inlineStack(func(ctx *pulumi.Context) error {
		for _, name := range clusters {
			provider, err := flux.NewProvider(ctx, prefix+name, &flux.ProviderArgs{Kubeconfig: pulumi.String(s.clusters[name].Kubeconfig), ClusterID: ids[name]})
			if err != nil {
				return err
			}
			_, err = flux.NewInstall(ctx, name, &flux.InstallArgs{Manifests: "testdata/released/controllers.yaml"}, pulumi.Provider(provider))
			if err != nil {
				return err
			}
		}
		return nil
	})
	s.up(stack)
	clusters = []string{second, first}
	s.up(stack)

	const uids = "get -n flux-system deployments -o jsonpath={.items[*].metadata.uid}"
	before := s.kubectl(first, uids)
	prefix = "renamed-"
	s.up(stack)
	assert.Equal(s.t, before, s.kubectl(first, uids), "a renamed provider replaced its objects")

	// Up has no preview, so Pulumi saves the provider of each refused update.
	const refusal = "its Kubernetes provider would get another clusterIdentifier"
	ids[first] = pulumi.String("another")
	_, err := stack.Up(s.t.Context())
	require.ErrorContains(s.t, err, refusal)
	s.up(stack) // Pulumi compares with the saved provider of that name, and so replaces no object
	require.Equal(s.t, before, s.kubectl(first, uids), "a provider's new clusterIdentifier replaced its objects")

	requireSwitchStaysRefused := func(name string) {
		prefix, ids[first] = name+"-", pulumi.String(name)
		for attempt := range 2 {
			_, err := stack.Up(s.t.Context())
			assert.ErrorContains(s.t, err, refusal, "%s, attempt %d", name, attempt)
			require.Equal(s.t, before, s.kubectl(first, uids), "%s, attempt %d: a switch of providers deleted the objects", name, attempt)
		}
	}
	requireSwitchStaysRefused("recorded")
	s.forgetOutput(stack, "fluxfleetProvider") // as in the state of an earlier release
	requireSwitchStaysRefused("unrecorded")

	ids[first] = pulumi.String("another")
	s.up(stack)
	assert.Equal(s.t, before, s.kubectl(first, uids), "restoring the clusterIdentifier replaced the objects")
	assert.NotContains(s.t, strings.Join(s.urnsOf(stack), " "), "RefusedProvider")
	_, err = stack.Destroy(s.t.Context())
	require.NoError(s.t, err)
}
