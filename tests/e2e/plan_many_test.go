package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const frozenAppPolicy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen-app}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]},
  validations: [{expression: "object.metadata.name != 'app-9'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen-app}, spec: {policyName: frozen-app, validationActions: [Deny]}}`

// With this many objects of a kind, the plan skips the dry runs of those that it can prove unchanged.
func TestThePlanOfManyObjectsMissesNothing(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	s.writeFleet(oneCluster(""))
	s.edit("prune: true}", "prune: true, wait: false}")
	var configs, policies, roles []string
	for n := range 20 {
		configs = append(configs, configMap(fmt.Sprint("app-", n), "a: b", "c: d"))
		policies = append(policies, fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: app-%d, namespace: default}, "+
			"spec: {podSelector: {matchLabels: {app: app-%[1]d}}}}\n", n))
		roles = append(roles, fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: app-%d, namespace: default}}\n", n))
	}
	base := s.push("apps/configs.yaml", strings.Join(configs, "---\n"), "apps/policies.yaml", strings.Join(policies, "---\n"), "apps/roles.yaml", strings.Join(roles, "---\n"))
	s.rollout()

	s.kubectl("dev", "patch configmap app-0 --field-manager operator --patch", `{"data": {"a": "drifted"}}`)
	s.kubectl("dev", "patch configmap app-1 --field-manager operator --patch", `{"data": {"a": null}}`)
	s.kubectl("dev", "patch configmap app-2 --field-manager operator --patch", `{"data": {"theirs": "stays"}}`)
	s.kubectl("dev", "patch configmap app-3 --patch", `{"data": {"manual": "goes"}}`)
	s.kubectl("dev", "label configmap app-4 --field-manager operator kustomize.toolkit.fluxcd.io/name-")
	s.kubectl("dev", "delete configmap app-5")
	configs[6] = configMap("app-6", "a: b")
	policies[7] = strings.Replace(policies[7], "{matchLabels: {app: app-7}}", "{}", 1)
	assert.Equal(t, `~ ConfigMap default/app-0
    data.a: "drifted" -> "b"
~ ConfigMap default/app-1
    data.a: (none) -> "b"
~ ConfigMap default/app-3
    data.manual: "goes" -> (none)
~ ConfigMap default/app-4
    metadata.labels.kustomize.toolkit.fluxcd.io/name: (none) -> "platform-apps"
+ ConfigMap default/app-5
~ ConfigMap default/app-6
    data.c: "d" -> (none)
~ NetworkPolicy default/app-7
    spec.podSelector.matchLabels.app: "app-7" -> (none)`,
		s.planOf(base, 0, "apps/configs.yaml", strings.Join(configs, "---\n"), "apps/policies.yaml", strings.Join(policies, "---\n")))

	// The server refuses a misspelt field even if it has no value, and so equals what the object has.
	roles[8] = strings.Replace(roles[8], "kind: Role,", "kind: Role, rule: null,", 1)
	assert.Contains(t, s.planOf(base, 1, "apps/roles.yaml", strings.Join(roles, "---\n")), "the cluster refuses Role default/app-8")

	// A policy that is newer than an object refuses it, although nothing changes it.
	s.write("policy.yaml", frozenAppPolicy)
	t.Cleanup(func() {
		_, _ = kubectlOn(s.clusters["dev"], "delete validatingadmissionpolicybinding,validatingadmissionpolicy frozen-app")
	})
	s.kubectl("dev", "create --filename policy.yaml")
	require.Eventually(t, func() bool {
		_, err := kubectlOn(s.clusters["dev"], "label configmap app-9 --dry-run=server a=b")
		return err != nil
	}, time.Minute, 100*time.Millisecond)
	assert.Contains(t, s.planOf(base, 1), "the cluster does not admit ConfigMap default/app-9")
}
