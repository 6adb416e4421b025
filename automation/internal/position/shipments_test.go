package position

import (
	"fmt"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func move(cluster string, planned *Release, running ...*Release) Move {
	m := Move{Cluster: cluster, Planned: *planned}
	for _, release := range running {
		m.Running = append(m.Running, release.Release)
	}
	return m
}

func subjects(list *List) []string {
	all := []string{}
	for _, commit := range list.Commits {
		all = append(all, commit.Subject)
	}
	return all
}

func TestAShipmentListsWhatItShipsAndTakesBack(t *testing.T) {
	r := newRepo(t)
	at := func(hash string) *Release { return releaseAt(r.sync(gitops.Git{}), hash) }
	first := at(r.commit("first"))
	r.git("switch --create hotfix")
	hotfix := at(r.commit("hotfix"))
	r.git("switch main")
	planned := at(r.commit("second", "third \x1b[2J##vso[task.complete]"))
	r.publish()
	moved := releaseAt(gitops.Sync{Git: &gitops.Git{URL: pulumi.String("https://git.example.com/old")}}, first.Revisions["app"].Hash)

	all := Reader{}.Shipments(t.Context(), []Move{
		move("behind", planned, first),
		move("failed", planned, planned, first),
		move("hotfixed", planned, hotfix),
		move("new", planned),
		move("moved", planned, moved),
		move("current", planned, planned),
	})
	require.Len(t, all, 4)
	const third = "third [2J# #vso[task.complete]"
	assert.Equal(t, []string{"behind", "failed"}, all[0].Clusters)
	assert.Equal(t, []string{third, "second"}, subjects(all[0].Ships))
	assert.Empty(t, subjects(all[0].TakesBack))
	assert.Equal(t, []string{"hotfix"}, subjects(all[1].TakesBack))
	assert.Equal(t, third, all[2].Target.Subject)
	assert.Nil(t, all[2].Ships)
	assert.Contains(t, all[3].Note, "different repositories")
	assert.EqualValues(t, 1, r.listings.Load())
}

func TestALongListIsCutAndCounted(t *testing.T) {
	r := newRepo(t)
	first := r.commit("first")
	var last string
	for n := 1; n <= MaxCommits+2; n++ {
		last = r.commit(fmt.Sprint(n))
	}
	r.publish()

	sync := r.sync(gitops.Git{})
	ships := Reader{}.Shipments(t.Context(), []Move{move("a1", releaseAt(sync, last), releaseAt(sync, first))})[0].Ships
	assert.Equal(t, MaxCommits+2, ships.Total)
	require.Len(t, ships.Commits, MaxCommits)
	assert.Equal(t, last, ships.Commits[0].Revision)
}

func TestASyncOutsideTheRunsScopeIsNotListed(t *testing.T) {
	r := newRepo(t)
	hash := r.commit("first")
	running := releaseAt(r.sync(gitops.Git{}), hash)
	running.Revisions["other"] = desired.Revision{Hash: hash}
	running.Pins = map[string]desired.Pin{"HelmRelease web/web": {Revision: desired.Revision{Hash: "1.0.0"}, Sync: "other"}}
	assert.Empty(t, Reader{}.Shipments(t.Context(), []Move{move("a1", releaseAt(r.sync(gitops.Git{}), hash), running)}))
}

func TestANestedRepositoryGetsCredentialsOnlyIfItIsTheSyncsOwn(t *testing.T) {
	own, tenant := newRepo(t), newRepo(t)
	sync := own.sync(gitops.Git{Username: pulumi.String("reader"), Password: pulumi.String("sesame")})
	pinning := func(step string) *Release {
		ownCommit, tenantCommit := own.commit("own "+step), tenant.commit("tenant "+step)
		release := releaseAt(sync, "")
		release.Pins = map[string]desired.Pin{
			"GitRepository a/own":    {Revision: desired.Revision{Hash: ownCommit, Source: pin.Source(sync)}},
			"GitRepository b/tenant": {Revision: desired.Revision{Hash: tenantCommit, Source: pin.SourceAt(tenant.url), URL: tenant.url}, Version: step},
			"GitRepository c/no-url": {Revision: desired.Revision{Hash: tenantCommit, Source: pin.SourceAt(tenant.url)}},
			"HelmRelease d/web":      {Revision: desired.Revision{Hash: step}, Version: step},
		}
		return release
	}
	running, planned := pinning("1.0.0"), pinning("1.1.0")
	own.publish()
	tenant.publish()

	all := Reader{}.Shipments(t.Context(), []Move{move("a1", planned, running)})
	require.Len(t, all, 4)
	assert.Equal(t, []string{"own 1.1.0"}, subjects(all[0].Ships))
	assert.Equal(t, []string{"tenant 1.1.0"}, subjects(all[1].Ships))
	assert.Equal(t, "1.1.0", all[1].ToTag)
	assert.Contains(t, all[2].Note, "does not have the URL")
	assert.Equal(t, Shipment{Pin: "HelmRelease d/web", Clusters: []string{"a1"}, From: "1.0.0", To: "1.1.0"}, all[3])
	assert.NotZero(t, own.signIns.Load())
	assert.Zero(t, tenant.signIns.Load())
}
