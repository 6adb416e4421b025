package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDeletionsPinsAndChecksOnALiveCluster(t *testing.T) {
	s := newScene(t, "dev")
	s.env = []string{"PULUMI_CONFIG_PASSPHRASE=sesame"}
	s.write("fleet.yaml", oneCluster("    flux: {version: 2.8.8}\n"))
	s.edit("prune: true", "prune: true, wait: false")
	namespace := func(name, annotations string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, annotations: {%s}}}", name, annotations)
	}
	s.push("apps/config.yaml", configMap("app", "a: one"), "apps/old.yaml", namespace("old", ""), "apps/kept.yaml", namespace("kept", "kustomize.toolkit.fluxcd.io/prune: disabled"))
	s.rollout()

	// Without the passphrase, unlock must not generate a key that would take precedence over it.
	s.env = nil
	s.exits(0, fluxfleet, "unlock", "dev")
	s.env = []string{"PULUMI_CONFIG_PASSPHRASE=sesame"}

	s.git("checkout", "-b", "fix/urgent")
	s.git("rm", "apps/old.yaml", "apps/kept.yaml")
	fix := s.push()
	refusal := s.exits(1, fluxfleet, "rollout", "--revision", "platform=fix/urgent").stderr
	assert.Contains(t, refusal, "add --allow-delete Namespace/old")
	assert.NotContains(t, refusal, "kept")
	s.rollout("--revision", "platform=fix/urgent", "--allow-delete", "Namespace/old")

	// The pin survives its branch.
	s.git("checkout", "main")
	s.git("merge", "--ff-only", "fix/urgent")
	s.git("push", "origin", "main", ":fix/urgent")
	s.exits(0, "flux", "reconcile", "source", "git", "platform", "--kubeconfig", "dev.kubeconfig", "--timeout", "30s")

	// A rollback to it deletes a namespace that the change created, unless the namespace holds a PersistentVolumeClaim.
	s.push("apps/new.yaml", namespace("shop", ""))
	s.rollout()
	s.write("claim.yaml", "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	s.kubectl("dev", "create -f claim.yaml")
	assert.Contains(t, s.exits(1, fluxfleet, "rollback").stderr, "Namespace shop, with the PersistentVolumeClaims in it")
	s.kubectl("dev", "patch -n shop pvc data -p", `{"metadata": {"finalizers": null}}`)
	s.kubectl("dev", "delete -f claim.yaml --wait=false")
	assert.Equal(t, fix, s.fleet(0, "rollback").of("dev").Revisions["platform"])

	// Without a temporary folder nothing can be built, so neither drift nor a rollout passes.
	s.env = append(s.env, "TMPDIR="+s.dir+"/missing")
	assert.Contains(t, s.exits(1, fluxfleet, "drift").stdout, "temporary folder")
	s.push("apps/config.yaml", configMap("app", "a: two"))
	assert.Contains(t, s.exits(1, fluxfleet, "rollout").stderr, "temporary folder")
	s.env = s.env[:1]

	// A cluster keeps its Flux when the file no longer names a version, though the default is newer.
	s.edit("flux: {version: 2.8.8}", "flux: {}")
	assert.Contains(t, s.exits(0, fluxfleet, "plan", "--keep-revisions").stdout, "no changes")
	s.edit("flux: {}", "flux: {version: 2.9.5}")
	assert.Regexp(t, `(?s)changes Flux's controllers.*~ Deployment flux-system/source-controller`, s.exits(0, fluxfleet, "plan", "--keep-revisions").stdout)
}
