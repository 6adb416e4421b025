package fluxtest

import (
	"fmt"
	"testing/fstest"

	"github.com/fluxfleet/fluxfleet/internal/release"
)

// standInRelease returns the smallest release from which Flux's generator can render an install.
func standInRelease() ([]byte, error) {
	files := fstest.MapFS{
		"rbac.yaml":     {Data: []byte(standInRBAC), Mode: 0o644},
		"policies.yaml": {Data: []byte(standInPolicy), Mode: 0o644},
	}
	// The generator overwrites flags by position.
	const (
		common  = "--watch-all-namespaces, --log-level, --log-encoding=json, --enable-leader-election"
		events  = "--events-addr, " + common
		storage = events + ", --storage-path=/data, --storage-adv-addr"
	)
	for _, c := range []struct{ name, crd, flags string }{
		{"source-controller", "gitrepositories.source.toolkit", storage},
		{"kustomize-controller", "kustomizations.kustomize.toolkit", events},
		{"helm-controller", "helmreleases.helm.toolkit", events},
		{"notification-controller", "receivers.notification.toolkit", common},
		{"image-reflector-controller", "imagepolicies.image.toolkit", events},
		{"image-automation-controller", "imageupdateautomations.image.toolkit", events},
		{"source-watcher", "artifactgenerators.source.extensions", storage},
	} {
		files[c.name+".yaml"] = &fstest.MapFile{Data: fmt.Appendf(nil, standInController, c.name, c.crd, c.flags), Mode: 0o644}
	}
	return release.Pack(files)
}

const standInRBAC = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: crd-controller}
`

const standInPolicy = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: allow-egress}
`

const standInController = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.fluxcd.io}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  template:
    spec:
      serviceAccountName: %[1]s
      containers:
        - name: manager
          image: fluxcd/%[1]s:stand-in
          args: [%[3]s]
`
