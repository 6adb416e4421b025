package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const podUIDs = "get pods -n default -o jsonpath={..uid}"

const patchedFlag = "--no-cross-namespace-refs=true"

const bootstrapOverlay = `apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gotk-components.yaml, gotk-sync.yaml]
patches:
  - target: {kind: Deployment, name: helm-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: ` + patchedFlag + "\n"

func TestHandOverFromFluxBootstrap(t *testing.T) {
	s := newScene(t, "dev")
	exported := func(args string) string {
		return s.exits(0, "flux", append(strings.Fields(args), "--export")...).stdout
	}
	sync := exported("create source git flux-system --branch=main --url="+s.repo.URL) + exported("create kustomization flux-system --source=flux-system --path=./cluster --prune --interval=10m")
	// This is the state that bootstrap leaves: Flux's own manifests are in Git, and Flux applies them.
	s.push("cluster/flux-system/gotk-components.yaml", exported("install"), "cluster/flux-system/gotk-sync.yaml", sync,
		"cluster/flux-system/kustomization.yaml", bootstrapOverlay, "cluster/web.yaml", deployment("web", "1"))
	folder := filepath.Join(s.repo.Dir, "cluster/flux-system")
	s.exits(0, "flux", "install", "--kubeconfig", "dev.kubeconfig")
	s.kubectl("dev", "apply --server-side -f", filepath.Join(folder, "gotk-sync.yaml"))
	s.kubectl("dev", "wait -n flux-system kustomization/flux-system --for=condition=Ready --timeout=2m")
	s.kubectl("dev", "wait -n default deployment/web --for=condition=Available --timeout=2m")
	pods, objects := s.kubectl("dev", podUIDs), s.kubectl("dev", fluxUIDs)

	flags := func() string { return s.get("dev", "flux-system/deployment/helm-controller", "..args") }
	require.Contains(t, flags(), patchedFlag)

	const head = "name: test\nclusters:\n  dev:\n    kubernetes: {kubeconfig: dev.kubeconfig}\n    "
	s.writeFleet(head)
	assert.Regexp(t, "✗ cluster dev .*Flux 2.8.8 already runs in flux-system, installed by `flux bootstrap`", s.exits(1, fluxfleet, "doctor").stdout)

	keys := s.exits(0, fluxfleet, "import", folder).stdout
	assert.Equal(t, 1, strings.Count(keys, "- patch:"), "the generated manifests need no patch:\n%s", keys)
	s.writeFleet(head + strings.ReplaceAll(keys, "\n", "\n    "))
	assert.NotContains(t, s.exits(0, fluxfleet, "doctor").stdout, "✗")
	plan := s.exits(0, fluxfleet, "plan").stdout
	assert.NotRegexp(t, `(?m)^\s*[+-] [A-Z]\w+ `, plan, "the running Flux is neither created nor deleted")
	assert.Contains(t, plan, "~ Deployment flux-system/kustomize-controller")
	s.rollout()
	assert.Contains(t, flags(), patchedFlag)

	s.edit("      force: true\n", "")
	s.edit("follow: true", "follow: false")
	s.rollout()
	require.NoError(t, os.RemoveAll(folder))
	commit := s.push()
	assert.NotRegexp(t, `(?m)^\s*- [A-Z]\w+ `, s.exits(0, fluxfleet, "plan").stdout, "Flux will prune none of these")
	assert.Equal(t, commit, s.rollout().of("dev").Revisions["flux-system"])
	assert.Equal(t, objects, s.kubectl("dev", fluxUIDs), "Flux pruned itself")

	s.edit("version: 2.8.8", "version: 2.9.5")
	s.rollout()
	assert.Equal(t, "ghcr.io/fluxcd/source-controller:v1.9.5", s.get("dev", "flux-system/deployment/source-controller", "..image"))
	assert.Contains(t, flags(), patchedFlag)
	assert.Equal(t, objects, s.kubectl("dev", fluxUIDs))
	assert.Equal(t, pods, s.kubectl("dev", podUIDs))
}

// The Helm chart is not available in the lab. Flux's manifests, applied under Helm's name and label, stand in for it.
func TestHandOverFromTheHelmChart(t *testing.T) {
	s := newScene(t, "dev")
	manifests := s.exits(0, "flux", "install", "--export", "--log-level=error").stdout
	s.write("chart.yaml", strings.ReplaceAll(manifests, "\n    app.kubernetes.io/part-of: flux", "\n    app.kubernetes.io/part-of: flux\n    app.kubernetes.io/managed-by: Helm"))
	s.write("web.yaml", deployment("web", "1"))
	s.kubectl("dev", "apply --server-side --field-manager=helm -f chart.yaml -f web.yaml")
	s.kubectl("dev", "wait -n default deployment/web --for=condition=Available --timeout=2m")
	pods := s.kubectl("dev", podUIDs)
	s.push("apps/web.yaml", deployment("web", "1"))

	s.writeFleet(oneCluster("    flux: {version: 2.8.8}\n"))
	assert.Regexp(t, "✗ cluster dev .*Flux 2.8.8 already runs in flux-system, installed by Helm", s.exits(1, fluxfleet, "doctor").stdout)
	assert.Contains(t, s.fleet(1, "rollout").of("dev").Message, "set flux.force")
	s.edit("version: 2.8.8", "version: 2.8.8, force: true")
	s.rollout()
	assert.Contains(t, s.get("dev", "flux-system/deployment/source-controller", "..args"), "--log-level=info")
	assert.Equal(t, pods, s.kubectl("dev", podUIDs))
}
