package position

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

func positions(t *testing.T, waves ...Wave) *Report { return Reader{}.Positions(t.Context(), waves) }

// withSubject returns a release whose record has the subject of its commit.
func withSubject(release *Release, subject string) *Release {
	revision := release.Revisions["app"]
	revision.Commit.Subject = subject
	release.Revisions["app"] = revision
	return release
}

func TestWavesAreComparedWithTheirBranchAndTheWaveBefore(t *testing.T) {
	r := newRepo(t)
	first := r.commit("first")
	r.git("switch --create hotfix")
	hotfix := r.commit("hotfix")
	r.git("switch --create feature main")
	r.commit("feature 1", "feature 2")
	r.git("switch main")
	second := r.commit("second")
	merge := r.git("merge --no-ff --message merge feature", "rev-parse HEAD")
	r.publish()
	main, onHotfix := r.sync(gitops.Git{}), r.sync(gitops.Git{Branch: "hotfix"})

	report := positions(t,
		wave("a", releaseAt(main, merge), releaseAt(main, merge)),
		wave("b", releaseAt(main, first), releaseAt(main, second), nil),
		wave("c", releaseAt(main, second)),
		wave("d", releaseAt(main, hotfix), releaseAt(onHotfix, hotfix)),
	)
	assert.Equal(t, []string{
		"a1,a2 | merge | same as main",
		"b1 | first | 4 behind main | 4 behind a",
		"b2 | second | 3 behind main | 3 behind a",
		"b3 | not-deployed",
		"c1 | second | 3 behind main | 1 ahead of b | same as b",
		"d1 | hotfix | 1 ahead, 4 behind main | 1 ahead, 1 behind c",
		"d2 | hotfix | same as hotfix | 1 ahead, 1 behind c",
	}, summary(report))
	assert.Equal(t, "team-a", report.Syncs[0].Commit.Author)
	assert.EqualValues(t, 1, r.listings.Load())
}

func TestNothingIsDownloadedForAFleetThatIsUpToDate(t *testing.T) {
	r := newRepo(t)
	release := withSubject(releaseAt(r.sync(gitops.Git{}), r.commit("first")), "recorded")
	r.publish()
	assert.Equal(t, []string{"a1 | recorded | same as main", "b1 | recorded | same as main | same as a"},
		summary(positions(t, wave("a", release), wave("b", release))))
	assert.Zero(t, r.downloads.Load())
}

func TestEachKindOfSourceIsComparedWithWhatItFollows(t *testing.T) {
	r, other := newRepo(t), newRepo(t)
	first := r.commit("first")
	r.git("tag v1.0.0")
	r.commit("second", "third")
	r.git("tag --annotate --message release v1.1.0")
	r.commit("fourth")
	r.git("tag v2.0.0")
	r.publish()
	elsewhere := other.commit("elsewhere")
	other.publish()
	following := r.sync(gitops.Git{})
	following.Follow = true

	report := positions(t,
		wave("range", releaseAt(r.sync(gitops.Git{SemVer: "1.x"}), first)),
		Wave{Name: "without", Clusters: []Cluster{{Name: "without1"}}},
		wave("tag", releaseAt(r.sync(gitops.Git{Tag: "v1.0.0"}), first)),
		wave("fixed", releaseAt(r.sync(gitops.Git{Commit: first}), first)),
		wave("other", releaseAt(other.sync(gitops.Git{}), elsewhere)),
		wave("follow", releaseAt(following, ""), releaseAt(gitops.Sync{Bucket: &gitops.Bucket{}}, "")),
		wave("deleted", releaseAt(r.sync(gitops.Git{Branch: "gone"}), first)),
	)
	assert.Equal(t, []string{
		"range1 | first | 2 behind v1.1.0",
		"tag1 | first | same as v1.0.0 | same as range",
		"fixed1 | first | same as tag",
		"other1 | elsewhere | same as main | fixed has another source",
		"follow1 | following",
		"follow2 | following",
		"deleted1 | first | unknown | unknown",
	}, summary(report))
	assert.Equal(t, "bucket", report.Syncs[5].Follows)
	assert.Regexp(t, `no branch "gone".*wave follow has no pinned revision`, strings.Join(report.Syncs[6].Notes, " "))
}

func TestARewrittenCommitKeepsItsRecordedSubjectAndHasNoCount(t *testing.T) {
	r := newRepo(t)
	r.commit("first")
	lost := r.commit("lost")
	r.publish()
	r.git("commit --amend --allow-empty --message rewritten")
	r.publish()

	report := positions(t, wave("a", withSubject(releaseAt(r.sync(gitops.Git{}), lost), "lost")))
	assert.Equal(t, []string{"a1 | lost | differs from main"}, summary(report))
	assert.Nil(t, report.Syncs[0].Latest.Behind)
	assert.Contains(t, report.Syncs[0].Notes[0], lost[:8]+" is on no branch or tag")
}

func TestAWriteThatWasNotHealthyIsUnverified(t *testing.T) {
	r := newRepo(t)
	healthy, failed := releaseAt(r.sync(gitops.Git{}), r.commit("first")), releaseAt(r.sync(gitops.Git{}), r.commit("second"))
	r.publish()
	w := wave("a", failed, failed)
	w.Clusters[1].Verified = healthy.Release

	report := positions(t, w)
	require.Len(t, report.Syncs, 2)
	assert.Equal(t, Verified, report.Syncs[0].State)
	assert.Equal(t, Unverified, report.Syncs[1].State)
}

func TestOneClustersCredentialsServeTheRepository(t *testing.T) {
	r := newRepo(t)
	first := r.commit("first")
	r.commit("second")
	r.publish()
	reader := Reader{Sources: stacks.Sources{Env: map[string]string{"GOOD": r.server.Password}}}
	lacking, having := withSubject(releaseAt(r.privateSync("UNSET_PASSWORD"), first), "first"), releaseAt(r.privateSync("GOOD"), first)

	report := reader.Positions(t.Context(), []Wave{wave("a", lacking)})
	assert.Equal(t, []string{"a1 | first | unknown"}, summary(report))
	assert.Contains(t, report.Syncs[0].Notes[0], "credentials are missing on this machine")

	report = reader.Positions(t.Context(), []Wave{wave("a", lacking, having)})
	assert.Equal(t, []string{"a1,a2 | first | 1 behind main"}, summary(report))
}

func TestASecretURLIsNeverShown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(server.Close)
	url := server.URL + "/classified-project.git"
	sync := gitops.Sync{Git: &gitops.Git{URL: stacks.Reference{Stack: "acme/git/prod", Output: "url"}}}
	release := releaseAt(sync, "")
	release.Revisions = map[string]desired.Revision{"app": {Hash: strings.Repeat("a", 40), Source: pin.SourceAt(url)}}
	output := func(context.Context, stacks.Reference) ([]byte, bool, error) {
		return []byte(`"` + url + `"`), true, nil
	}

	report := Reader{Sources: stacks.Sources{Output: output}}.Positions(t.Context(), []Wave{wave("a", release)})
	shown, err := json.Marshal(report)
	require.NoError(t, err)
	assert.Contains(t, string(shown), "502")
	assert.NotContains(t, string(shown), "classified")
}

func TestAHostThatIsDownIsNamedAsTheReason(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	sync := gitops.Sync{Git: &gitops.Git{URL: pulumi.String(server.URL + "/apps.git")}}
	report := positions(t, wave("a", releaseAt(sync, strings.Repeat("a", 40))), wave("b", releaseAt(sync, strings.Repeat("b", 40))))
	assert.Equal(t, []string{"a1 | verified | unknown", "b1 | verified | unknown | differs from a"}, summary(report))
	require.Len(t, report.Syncs[1].Notes, 1)
	assert.Regexp(t, "^cannot reach the source: .*refused", report.Syncs[1].Notes[0])
}

func TestAHostThatHangsCostsOnlyItsOwnCounts(t *testing.T) {
	r := newRepo(t)
	first := r.commit("first")
	r.publish()
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	t.Cleanup(hanging.Close)
	stuck := withSubject(releaseAt(gitops.Sync{Git: &gitops.Git{URL: pulumi.String(hanging.URL + "/apps.git")}}, first), "recorded")

	report := Reader{Timeout: time.Millisecond}.Positions(t.Context(), []Wave{wave("a", stuck)})
	assert.Equal(t, []string{"a1 | recorded | unknown"}, summary(report))
	assert.Contains(t, report.Syncs[0].Notes[0], "was not read in time")

	// The second repository is read while the first still hangs.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	repositories := Reader{}.newRepositories()
	var errs [2]error
	for n, url := range []string{hanging.URL + "/apps.git", r.url} {
		repository := repositories.at(source{url: url, description: &description{redact: strings.Clone}})
		repository.queue = append(repository.queue, func(ctx context.Context) {
			errs[n] = repository.open(ctx)
			cancel()
		})
	}
	repositories.read(ctx)
	assert.ErrorIs(t, errs[0], context.Canceled)
	assert.NoError(t, errs[1])
}

func TestWithoutItsDescriptionAClusterStillHasItsRevision(t *testing.T) {
	release := withSubject(releaseAt(gitops.Sync{Git: &gitops.Git{}}, strings.Repeat("a", 40)), "recorded")
	release.FluxVersion = "2.9.1"
	release.Load = func(context.Context) (stacks.Cluster, pin.Tree, error) {
		return stacks.Cluster{}, pin.Tree{}, errors.New("the bucket is down")
	}
	report := positions(t, wave("a", release))
	assert.Equal(t, []string{"a1 | recorded | unknown"}, summary(report))
	assert.Contains(t, report.Syncs[0].Notes[0], "the bucket is down")
	assert.Equal(t, "2.9.1", report.Flux[0].Version)
}

func TestArtifactsAreComparedByDigest(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	repository := strings.TrimPrefix(server.URL, "http://") + "/apps"
	push := func(tag string) *Release {
		artifact := mutate.Annotations(empty.Image, map[string]string{"org.opencontainers.image.revision": "built from " + tag}).(v1.Image)
		target, err := name.NewTag(repository+":"+tag, name.Insecure)
		require.NoError(t, err)
		require.NoError(t, remote.Write(target, artifact))
		digest, err := artifact.Digest()
		require.NoError(t, err)
		return releaseAt(gitops.Sync{OCI: &gitops.OCI{URL: pulumi.String("oci://" + repository), Insecure: true, SemVer: "1.x"}}, digest.String())
	}

	assert.Equal(t, []string{"a1 | built from 1.1.0 | same as 1.1.0", "b1 | built from 1.0.0 | differs from 1.1.0 | differs from a"},
		summary(positions(t, wave("a", push("1.1.0")), wave("b", push("1.0.0")))))
}

func TestVersionsOfFluxAndChartsAreGroupedByWave(t *testing.T) {
	pinning := func(flux, chart string) *Release {
		release := &Release{Load: loader(stacks.Cluster{}, pin.Tree{})}
		release.FluxVersion = flux
		release.Pins = map[string]desired.Pin{
			"HelmRelease web/web":    {Revision: desired.Revision{Hash: chart}, Version: chart, Sync: "app"},
			"GitRepository web/team": {Revision: desired.Revision{Hash: strings.Repeat("a", 40)}, Sync: "app"},
		}
		return release
	}
	tree := pin.Tree{Following: []pin.Follower{{Name: "HelmRelease web/web", Reason: "it opts out"}, {Name: "Bucket web/files"}}}
	unmanaged := &Release{Load: loader(stacks.Cluster{Flux: stacks.Flux{Install: new(false)}}, tree)}

	report := positions(t, wave("a", pinning("2.9.1", "1.1.0"), pinning("2.9.1", "1.0.0\x1b[2J")), wave("b", unmanaged, nil))
	assert.Equal(t, []Version{
		{Name: "Flux", Wave: "a", Clusters: []string{"a1", "a2"}, Version: "2.9.1"},
		{Name: "Flux", Wave: "b", Clusters: []string{"b1"}, Reason: "another tool installs it"},
	}, report.Flux)
	assert.Equal(t, []Version{
		{Name: "HelmRelease web/web", Sync: "app", Wave: "a", Clusters: []string{"a1"}, Version: "1.1.0"},
		{Name: "HelmRelease web/web", Sync: "app", Wave: "a", Clusters: []string{"a2"}, Version: "1.0.0 [2J"},
		{Name: "HelmRelease web/web", Wave: "b", Clusters: []string{"b1"}, Reason: "it opts out"},
	}, report.Charts)
}
