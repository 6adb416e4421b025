package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// planOf pushes a change on top of a commit, as names and contents in turn, and plans it. An empty content removes
// the file. It returns all that the plan says about the first cluster.
func (s *scene) planOf(base string, code int, namesAndContents ...string) string {
	s.t.Helper()
	s.git("checkout", "-B", "proposal", base)
	s.git("push", "--force", "origin", "proposal")
	var written []string
	for pair := range slices.Chunk(namesAndContents, 2) {
		if pair[1] == "" {
			s.git("rm", pair[0])
		} else {
			written = append(written, pair...)
		}
	}
	printed := s.exits(code, fluxfleet, "plan", "-o", "json", "--revision", "platform="+s.push(written...)).stdout
	s.git("checkout", "main")
	var plan rollout.Plan
	require.NoError(s.t, json.Unmarshal([]byte(printed), &plan), printed)
	c := plan.Waves[0].Clusters[0]
	return strings.Join(slices.Concat(c.Failures, c.Workloads, c.Notes), "\n")
}

func job(image string) string {
	return "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate, namespace: default, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}\n" +
		"spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: '" + image + "'}]}}}\n"
}

func namespaced(manifest, namespace string) string {
	return strings.Replace(manifest, "namespace: default", "namespace: "+namespace, 1)
}

const (
	shopNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
	closedPolicy  = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed, namespace: shop}, spec: {podSelector: {}, ingress: []}}"
	// The tenant may write ConfigMaps in shop, and nothing else.
	tenantRights = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: flux-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: shop}, rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: shop},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant, namespace: flux-system}]}
`
)

func cartCRD(fields string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.shop.example.com}, spec: {group: shop.example.com,
  scope: Namespaced, names: {kind: Cart, plural: carts}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + fields + `}}}}}}]}}`
}

func cart(spec string) string {
	return "{apiVersion: shop.example.com/v1, kind: Cart, metadata: {name: mine, namespace: default}, spec: {" + spec + "}}"
}

// These changes follow public bug reports about Flux.
func TestThePlanOfALiveCluster(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	s.env = []string{"DB=marked_secret"}
	s.writeFleet(oneCluster("    secrets: {db: {env: DB}}\n"))
	s.edit("prune: true}", "prune: true, wait: false}")
	t.Cleanup(func() { _, _ = kubectlOn(s.clusters["dev"], "delete job migrate") })
	s.kubectl("dev", "create serviceaccount spare")
	t.Cleanup(func() { _, _ = kubectlOn(s.clusters["dev"], "delete serviceaccount spare") })
	web := deployment("web", "1")
	base := s.push(
		"apps/web.yaml", web, "apps/job.yaml", job("one"), "apps/shop.yaml", shopNamespace, "apps/policy.yaml", closedPolicy, "apps/rights.yaml", tenantRights,
		"child/service.yaml", "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {ports: [{port: 80}]}}",
		"apps/config.yaml", configMap("app", "a: b"), "apps/child.yaml", nested("child", "child"), "child/a.yaml", configMap("child", "a: b"),
		"apps/tenant.yaml", nested("tenant", "tenant")+"  serviceAccountName: tenant\n", "tenant/a.yaml", namespaced(configMap("theirs", "a: b"), "shop"))
	s.rollout()
	s.kubectl("dev", "create configmap by-hand --namespace shop")

	for name, c := range map[string]struct {
		change []string
		code   int
		want   string
	}{
		"a forced Job": {[]string{"apps/job.yaml", job("two")}, 0, `^-/\+ Job default/migrate \(force is on.*\n.*\[main\].image: "one" -> "two"$`},
		"a forced Job that is invalid": {
			[]string{"apps/job.yaml", job("")}, 1, `^apps/job.yaml:4: the cluster refuses Job default/migrate: .*image: Required value.*delete the existing object first`,
		},
		"a Namespace moves": {
			[]string{"apps/shop.yaml", "", "child/shop.yaml", shopNamespace}, 1,
			`(?s)^Flux would delete Namespace shop, before Kustomization flux-system/child.*\n- ConfigMap shop/by-hand \(with.*-/\+ NetworkPolicy shop/closed \(with Namespace shop\)`,
		},
		"a sidecar is added first": {
			[]string{"apps/web.yaml", strings.Replace(web, "[{name: main", "[{name: side, image: side}, {name: main", 1)}, 0,
			`^~ Deployment default/web(\n.*containers\[side\].*: \(none\) -> .*)+$`,
		},
		"a policy opens":          {[]string{"apps/policy.yaml", strings.Replace(closedPolicy, "[]", "[{}]", 1)}, 0, `^~ NetworkPolicy shop/closed\n +spec.ingress\[0\]: \(none\) -> \{\}$`},
		"a substitution fails":    {[]string{"apps/config.yaml", configMap("app", "a: ${missing}")}, 1, `^apps/config.yaml:5: \$\{missing\} has no value[^\n]*$`},
		"a number as a default":   {[]string{"apps/config.yaml", configMap("app", "a: ${port:=8080}")}, 1, `^apps/config.yaml:5: `},
		"a number in a ConfigMap": {[]string{"apps/new.yaml", configMap("new", "a: b", "port: 8080")}, 1, `^apps/new.yaml:6: the cluster refuses ConfigMap default/new: data.port: expected string`},
		"no namespace": {
			[]string{"apps/new.yaml", "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: b}, spec: {podSelector: {}}}"}, 1, `^apps/new.yaml:1: NetworkPolicy b has no namespace`,
		},
		"a namespace that does not exist": {[]string{"apps/new.yaml", namespaced(configMap("new", "a: b"), "shpo")}, 1, `^apps/new.yaml:3: the namespace of ConfigMap shpo/new does not exist`},
		"a new namespace": {
			[]string{"child/ns.yaml", strings.Replace(shopNamespace, "shop", "fresh", 1), "apps/new.yaml", namespaced(configMap("new", "a: b"), "fresh")}, 0, `^\+ ConfigMap fresh/new\n\+ Namespace fresh$`,
		},
		"an invalid object in a new namespace": {
			[]string{"apps/ns.yaml", strings.Replace(shopNamespace, "shop", "fresh", 1), "apps/new.yaml", namespaced(configMap("New_Name", "a: b"), "fresh")}, 1, `^apps/new.yaml:3: .*metadata.name: Invalid value`,
		},
		"a misspelt field":  {[]string{"apps/source.yaml", unreachableCharts, "apps/new.yaml", helmRelease("new", "web") + "  valeus: {}\n"}, 1, `^apps/new.yaml:7: .*spec.valeus: field not declared in schema`},
		"text for a number": {[]string{"apps/web.yaml", web + "  replicas: many\n"}, 1, `^apps/web.yaml:9: the cluster refuses Deployment default/web: spec.replicas: expected numeric`},
		"a changed selector": {
			[]string{"apps/web.yaml", strings.ReplaceAll(web, "app: web", "app: other")}, 1, `^apps/web.yaml:5: .*spec.selector: .*field is immutable; undo the change`,
		},
		"a refusal that quotes a secret": {[]string{"apps/web.yaml", strings.Replace(web, "name: main", "name: '${db}'", 1)}, 1, `^apps/web.yaml:8: the cluster refuses Deployment default/web: .*\[secret\]`},
		"a missing dependency":           {[]string{"apps/child.yaml", nested("child", "child") + "  dependsOn: [{name: infra}]\n"}, 1, `^apps/child.yaml:13: .* depends on Kustomization flux-system/infra`},
		"a removed API":                  {[]string{"apps/new.yaml", strings.Replace(deployment("new", "1"), "apps/v1", "apps/v1beta1", 1)}, 1, `^apps/new.yaml:2: the cluster has no kind Deployment in apps/v1beta1`},
		"a kind without its CRD":         {[]string{"apps/new.yaml", cart("")}, 1, `the cluster has no kind Cart`},
		"a kind with its CRD":            {[]string{"apps/new.yaml", cart(""), "child/crd.yaml", cartCRD("")}, 0, `^\+ Cart default/mine\n\+ CustomResourceDefinition .*\nunchecked: .*yet: Cart$`},
		"no source-watcher": {
			[]string{"apps/new.yaml", "{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: a, namespace: default}}"}, 1, `no kind ArtifactGenerator`,
		},
		"a tenant oversteps": {
			[]string{"tenant/b.yaml", configMap("elsewhere", "a: b")}, 1, `^tenant/b.yaml:1: the cluster does not admit ConfigMap default/elsewhere: .*flux-system:tenant" cannot`,
		},
	} {
		assert.Regexp(t, c.want, s.planOf(base, c.code, c.change...), name)
	}

	// Flux removes what kubectl has set, unless that has a default or the manifest has it too.
	adopted := deployment("adopted", "1")
	s.write("adopted.yaml", strings.Replace(adopted, "{name: main,", "{name: main, env: [{name: DEBUG, value: 'on'}],", 1))
	s.kubectl("dev", "apply --filename adopted.yaml")
	assert.Regexp(t, `^~ Deployment default/adopted(\n +metadata.labels.kustomize.*){2}(\n.*env\[DEBUG\].* -> \(none\)){2}$`, s.planOf(base, 0, "apps/adopted.yaml", adopted))

	// An account that may only read gets a comparison of the manifests.
	s.write("reader.yaml", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}`)
	s.kubectl("dev", "create --filename reader.yaml")
	s.kubectl("dev", "create clusterrolebinding reader --clusterrole reader --serviceaccount default:spare")
	t.Cleanup(func() { _, _ = kubectlOn(s.clusters["dev"], "delete clusterrole,clusterrolebinding reader") })
	administrator := s.read("dev.kubeconfig")
	user := strings.TrimSpace(s.kubectl("dev", "config view --output jsonpath={.users[0].name}"))
	s.exits(0, "kubectl", "--kubeconfig", "dev.kubeconfig", "config", "set-credentials", user, "--token", strings.TrimSpace(s.kubectl("dev", "create token spare")))
	assert.Regexp(t, `^~ ConfigMap default/app\n +data.a: "b" -> "c"\nunchecked: .*may not make`, s.planOf(base, 0, "apps/config.yaml", configMap("app", "a: c")))
	s.exits(0, fluxfleet, "drift")
	s.write("dev.kubeconfig", administrator)

	// The rollout makes the same checks.
	s.push("apps/web.yaml", web+"  replicas: many\n")
	assert.Contains(t, s.exits(1, fluxfleet, "rollout").stderr, "apps/web.yaml:9: the cluster refuses")
	assert.NotContains(t, s.transcript.String(), "marked_")
}

func TestNothingLiftsTheGuardAgainstDeletions(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	t.Cleanup(func() { _, _ = kubectlOn(s.clusters["dev"], "delete crd carts.shop.example.com") })
	team, err := theLab.Git.NewRepository(t.Context(), s.id+"-team", t.TempDir())
	require.NoError(t, err)
	_, err = team.Push(t.Context(), map[string]string{"a.yaml": configMap("theirs", "a: b")})
	require.NoError(t, err)
	_, err = team.Run(t.Context(), []string{"checkout", "-b", "old"})
	require.NoError(t, err)
	_, err = team.Push(t.Context(), map[string]string{"shop.yaml": shopNamespace})
	require.NoError(t, err)
	tenant := func(branch string) string {
		return strings.Replace(strings.Split(nested("team", "."), "  postBuild")[0], "name: platform", "name: team", 1) + "---\n" +
			"{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: team, namespace: flux-system}, spec: {interval: 1h, url: '" + team.URL + "', ref: {branch: " + branch + "}}}"
	}
	// The sync's own namespace exists only once the rollout has begun.
	s.writeFleet(oneCluster("      own:\n        git: {url: GIT_URL}\n        namespace: own\n        kustomizations: {all: {path: own}}\n"))
	base := s.push("apps/team.yaml", tenant("old"), "apps/child.yaml", strings.Split(nested("child", "child"), "  postBuild")[0], "child/a.yaml", configMap("child", "a: b"),
		"child/ns.yaml", strings.Replace(shopNamespace, "shop", "paused", 1), "apps/crd.yaml", cartCRD(""), "apps/cart.yaml", cart(""), "own/a.yaml", namespaced(configMap("own", "a: b"), "own"))
	s.rollout()

	// The earlier release can no longer be built.
	_, err = team.Run(t.Context(), []string{"push", "origin", ":old"})
	require.NoError(t, err)
	assert.Contains(t, s.planOf(base, 1, "apps/team.yaml", tenant("main")), "--allow-delete Namespace/shop")

	// The Kustomization is suspended by hand, and another object cannot be read.
	s.exits(0, "flux", "suspend", "kustomization", "child", "platform-apps", "--kubeconfig", "dev.kubeconfig")
	s.kubectl("dev", "patch crd carts.shop.example.com --type json --patch", `[
		{"op": "add", "path": "/spec/versions/-", "value": {"name": "v2", "served": true, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}}},
		{"op": "add", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}}}}]`)
	s.git("rm", "child/ns.yaml")
	s.push("apps/cart.yaml", strings.Replace(cart(""), "/v1", "/v2", 1))
	assert.Contains(t, s.exits(1, fluxfleet, "rollout", "--skip-checks").stderr, "--allow-delete Namespace/paused")
	s.kubectl("dev", "patch crd carts.shop.example.com --type json --patch", `[{"op": "replace", "path": "/spec/conversion", "value": {"strategy": "None"}}]`)
}

func TestACRDAndItsUseArriveInOneCommit(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	t.Cleanup(func() { _, _ = kubectlOn(s.clusters["dev"], "delete crd carts.shop.example.com") })
	s.writeFleet(oneCluster(`          infra: {path: infra, prune: true}
          crds: {path: crds, prune: true, dependsOn: [infra]}
      removed:
        git: {url: GIT_URL}
        deleteWorkloads: true
        kustomizations:
          stays: {path: stays, prune: true}
          goes: {path: goes, prune: true}
`))
	s.push("infra/a.yaml", deployment("infra", "1"), "crds/crd.yaml", cartCRD("size: {type: integer}"), "apps/a.yaml", configMap("app", "a: b"),
		"stays/a.yaml", configMap("stays", "a: b"), "goes/a.yaml", configMap("goes", "a: b"))
	s.rollout()

	s.push("infra/a.yaml", deployment("infra", "2"), "crds/crd.yaml", cartCRD("size: {type: integer}, colour: {type: string}"), "apps/cart.yaml", cart("colour: red"))
	s.edit("          goes: {path: goes, prune: true}\n", "")
	plan := s.exits(0, fluxfleet, "plan").stdout
	assert.Contains(t, plan, "+ Cart default/mine")
	assert.Contains(t, plan, "- ConfigMap default/goes (with Kustomization flux-system/removed-goes)")
	s.rollout()
	assert.Equal(t, "red", s.get("dev", "default/cart/mine", ".spec.colour"))
	assert.Empty(t, s.get("dev", "default/configmap/goes", ".data.a"))
}

func TestThePlanOfEncryptedFiles(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	key := s.newAgeKey()
	s.installAgeKey("dev", "age", key)
	s.writeFleet(oneCluster(""))
	secret := func(password string) string {
		return s.encrypt(key, "db.yaml", fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: default}\nstringData: {password: %s}\n", password))
	}
	decrypting := strings.Split(nested("secrets", "secrets"), "  postBuild")[0] + "  decryption: {provider: sops, secretRef: {name: age}}\n"
	web := strings.Replace(deployment("web", "1"), "{name: main,", "{name: main, envFrom: [{secretRef: {name: db}}],", 1)
	base := s.push(
		"apps/secrets.yaml", decrypting, "secrets/login.yaml", secret("marked-one"), "secrets/web.yaml", web, "secrets/db.env", s.encrypt(key, "db.env", "PASSWORD=marked-one\n"),
		"secrets/kustomization.yaml", "namespace: default\nresources: [login.yaml, web.yaml]\nsecretGenerator: [{name: db, envs: [db.env]}]\n")
	s.rollout()
	s.exits(0, fluxfleet, "drift")

	assert.Empty(t, s.planOf(base, 0, "README.md", "nothing"))
	assert.Equal(t, "~ Secret default/login\n    data.password: [secret] -> [unknown]", s.planOf(base, 0, "secrets/login.yaml", secret("marked-two")))
	generated := s.get("dev", "default/deployment/web", "..secretRef.name")
	assert.Equal(t, []string{
		"~ Deployment default/web", `    spec.template.spec.containers[main].envFrom[0].secretRef.name: "` + generated + `" -> "db-[new hash]"`,
		"+ Secret default/db-[new hash]", "- Secret default/" + generated,
	}, strings.Split(s.planOf(base, 0, "secrets/db.env", s.encrypt(key, "db.env", "PASSWORD=marked-two\n")), "\n"))
	assert.Regexp(t, `^apps/login.yaml:\d+: Secret default/login would reach the cluster encrypted`, s.planOf(base, 1, "apps/login.yaml", secret("marked-two")))
	assert.NotContains(t, s.transcript.String(), "marked-")
}
