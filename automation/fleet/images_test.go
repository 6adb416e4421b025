package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const sharedUpdates = `name: acme
defaults:
  kubernetes: {context: any}
  syncs:
    shop:
      git: {url: "https://github.com/acme/shop", secretRef: key}
      kustomizations: {apps: {}}
      imageUpdates: {path: apps}
clusters:
  dev: {}
`

func TestImageUpdatesUnderDefaultsAreRefused(t *testing.T) {
	f, err := load(t, sharedUpdates+"  prod: {}\n")
	require.ErrorIs(t, err, ErrInvalid)
	assert.EqualError(t, err, `fleet.yaml:8: clusters.dev.syncs.shop.imageUpdates: clusters dev, prod would commit conflicting image updates `+
		`to the folder "apps" on branch main of github.com/acme/shop; keep imageUpdates on one cluster, `+
		`and not in defaults or a group, or give each cluster its own path or pushBranch`)
	assert.ErrorContains(t, f.Check(t.Context()), "conflicting image updates")
	assert.NoError(t, f.ValidateWith(), "aborting and rolling back visit no cluster, and must stay possible")
}

func TestWhichImageUpdatesConflict(t *testing.T) {
	for sync, conflicts := range map[string]bool{
		`{imageUpdates: {path: ./apps/}}`:                                      true,
		`{imageUpdates: {path: apps/prod}}`:                                    true,
		`{imageUpdates: {path: null}}`:                                         true,
		`{imageUpdates: {branch: next, pushBranch: main}}`:                     true,
		`{git: {tag: v1}, imageUpdates: {branch: main}}`:                       true,
		`{git: {url: "git@GitHub.com:Acme/shop.git"}}`:                         true,
		`{git: {url: "ssh://git@github.com:22/acme/shop"}}`:                    true,
		`{imageUpdates: {git: {secretRef: push}}}`:                             true,
		`{imageUpdates: null}`:                                                 false,
		`{imageUpdates: {path: apps-prod}}`:                                    false,
		`{imageUpdates: {pushBranch: review}}`:                                 false,
		`{imageUpdates: {suspend: true}}`:                                      false,
		`{suspend: true}`:                                                      false,
		`{git: {branch: prod}}`:                                                false,
		`{git: {url: "https://github.com/acme/other"}}`:                        false,
		`{git: {url: "https://github.com:8443/acme/shop"}}`:                    false,
		`{git: {url: {env: URL}}}`:                                             false,
		`{imageUpdates: {git: {url: "https://a.example/b", secretRef: push}}}`: false,
	} {
		_, err := load(t, sharedUpdates+"  prod: {syncs: {shop: "+sync+"}}\n")
		if conflicts {
			assert.ErrorContains(t, err, "would commit conflicting image updates", sync)
		} else {
			assert.NoError(t, err, sync)
		}
	}
}

func TestImageUpdatesThatOnlyLookSharedAreAccepted(t *testing.T) {
	for name, text := range map[string]string{
		"one cluster":              sharedUpdates,
		"a server in each cluster": strings.Replace(sharedUpdates, "github.com", "gitea.git.svc.cluster.local", 1) + "  prod: {}\n",
		"two syncs of one cluster": strings.Replace(sharedUpdates, "shop:", "shop: &shop", 1) + "  prod: {syncs: {shop: null}}\n" +
			"  test: {syncs: {shop: {imageUpdates: {pushBranch: test}}, again: {<<: *shop, imageUpdates: {pushBranch: test}}}}\n",
		"AKS, whose automation is in Git": sharedUpdates + "  prod:\n    kubernetes: null\n    aks: {imagesInGit: true, cluster: " +
			"/subscriptions/0/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/prod}\n",
	} {
		_, err := load(t, text)
		assert.NoError(t, err, name)
	}
}

func TestTheLargestFleetGetsOneShortErrorForItsImageUpdates(t *testing.T) {
	f := &Fleet{Name: "acme", Clusters: map[string]stacks.Cluster{}}
	for i := range MaxClusters {
		name := fmt.Sprintf("c%05d", i)
		f.Clusters[name] = stacks.Cluster{Syncs: gitops.Syncs{"shop": {
			Git:          &gitops.Git{URL: pulumi.String("https://github.com/acme/shop")},
			ImageUpdates: &gitops.ImageUpdates{Path: "apps/" + name},
		}}}
	}
	skipCluster := func(string, stacks.Cluster) error { return nil }
	require.NoError(t, f.Each(f.Names(), skipCluster))

	f.Clusters["c19999"].Syncs["shop"].ImageUpdates.Path = "apps"
	err := f.Each(f.Names(), skipCluster)
	require.ErrorContains(t, err, "clusters.c19999.syncs.shop.imageUpdates: clusters c19999, c00000, c00001, c00002, c00003 and 19995 more would commit")
	assert.NotContains(t, err.Error(), "\n")
}
