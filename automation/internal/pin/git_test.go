package pin

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

var absentCommit = strings.Repeat("a", 40)

// gitFixture is a repository on the lab's Git servers, with this history:
//
//	main:       first (v1.0.0) - second (v1.1.0, annotated) - third (v2.0.0)
//	feature:    first - feature
//	no branch:  first - tagOnly (hotfix)
//
// Each commit has a file named version, which holds the commit's name above.
type gitFixture struct {
	*lab.Repository
	server                                 *lab.Git
	first, second, third, feature, tagOnly string
}

func newGitFixture(t *testing.T) *gitFixture {
	t.Setenv(scratch.CacheVariable, t.TempDir())
	t.Setenv(scratch.KeyVariable, "only for this test")
	server, stop, err := lab.StartGit(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	repository, err := server.NewRepository(t.Context(), "apps", t.TempDir())
	require.NoError(t, err)

	f := &gitFixture{Repository: repository, server: server}
	f.first = f.push(t, "first")
	f.git(t, "tag v1.0.0", "switch --create feature")
	f.feature = f.push(t, "feature")
	f.git(t, "switch --create temporary main")
	f.tagOnly = f.push(t, "tagOnly")
	f.git(t, "tag hotfix", "switch main")
	f.second = f.push(t, "second")
	f.git(t, "tag --annotate --message release v1.1.0")
	f.third = f.push(t, "third")
	f.git(t, "tag v2.0.0", "push --tags origin :temporary")
	return f
}

func (f *gitFixture) push(t *testing.T, version string) (commit string) {
	t.Helper()
	commit, err := f.Push(t.Context(), map[string]string{"version": version})
	require.NoError(t, err)
	return commit
}

func (f *gitFixture) git(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		_, err := f.Run(t.Context(), strings.Fields(command))
		require.NoError(t, err)
	}
}

// sync returns a sync of the repository. Its URL is that of the open server, unless g has one.
func (f *gitFixture) sync(g gitops.Git) gitops.Sync {
	if g.URL == nil {
		g.URL = pulumi.String(f.URL)
	}
	return gitops.Sync{Git: &g, Timeout: time.Minute}
}

// private returns the main branch on the server that requires a password.
func (f *gitFixture) private(password string) gitops.Git {
	return gitops.Git{
		URL: pulumi.String(f.server.HTTPS + f.Path), CA: pulumi.String(f.server.CA), Branch: "main",
		Username: pulumi.String(f.server.Username), Password: pulumi.String(password),
	}
}

func newResolver() *Resolver { return &Resolver{Repositories: new(Repositories)} }

func newCheckouts(t *testing.T) *Checkouts {
	c := new(Checkouts)
	t.Cleanup(c.Close)
	return c
}

func versionIn(t *testing.T, dir string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, "version"))
	require.NoError(t, err)
	return string(content)
}

func TestAGitReferenceResolvesToACommit(t *testing.T) {
	f := newGitFixture(t)
	onMain := func(commit string) desired.Revision { return desired.Revision{Hash: commit, Branch: "main"} }
	onFeature := desired.Revision{Hash: f.feature, Branch: "feature", AnyBranch: true}
	overSSH := gitops.Git{
		URL: pulumi.String(f.server.SSH + f.Path), Branch: "main",
		SSHKey: pulumi.String(f.server.Key), KnownHosts: pulumi.String(f.server.KnownHosts),
	}
	for name, c := range map[string]struct {
		git       gitops.Git
		requested string
		want      desired.Revision
	}{
		"the default branch":    {git: gitops.Git{Branch: "main"}, want: onMain(f.third)},
		"another branch":        {git: gitops.Git{Branch: "feature"}, want: onFeature},
		"a tag":                 {git: gitops.Git{Tag: "v1.0.0"}, want: onMain(f.first)},
		"an annotated tag":      {git: gitops.Git{Tag: "v1.1.0"}, want: onMain(f.second)},
		"a tag on no branch":    {git: gitops.Git{Tag: "hotfix"}, want: desired.Revision{Hash: f.tagOnly, Tag: "hotfix"}},
		"a semver range":        {git: gitops.Git{SemVer: "1.x"}, want: onMain(f.second)},
		"a commit":              {git: gitops.Git{Commit: strings.ToUpper(f.first), Branch: "main"}, want: desired.Revision{Hash: f.first, Branch: "main", Given: true}},
		"a requested branch":    {git: gitops.Git{Commit: f.first}, requested: "feature", want: onFeature},
		"a requested tag":       {git: gitops.Git{SemVer: "2.x"}, requested: "v1.0.0", want: onMain(f.first)},
		"a requested commit":    {git: gitops.Git{Branch: "main"}, requested: strings.ToUpper(absentCommit), want: desired.Revision{Hash: absentCommit, Given: true}},
		"HTTPS with a password": {git: f.private(f.server.Password), want: onMain(f.third)},
		"SSH with a key":        {git: overSSH, want: onMain(f.third)},
	} {
		t.Run(name, func(t *testing.T) {
			sync := f.sync(c.git)
			revision, err := newResolver().Resolve(t.Context(), "apps", sync, c.requested)
			require.NoError(t, err)
			c.want.Source = Source(sync)
			assert.Equal(t, c.want, revision)
		})
	}
}

func TestOfEqualVersionsARangeTakesTheNewestCommit(t *testing.T) {
	f := newGitFixture(t)
	commitOn := func(date, tag string) string {
		t.Setenv("GIT_COMMITTER_DATE", date+"T12:00:00Z")
		commit := f.push(t, tag)
		f.git(t, "tag "+tag, "push --tags")
		return commit
	}
	commitOn("2030-01-01", "v8.0.0+build.1")
	newest := commitOn("2030-01-03", "v8.0.0+build.2")
	commitOn("2030-01-02", "v8.0.0+build.3")
	padded := commitOn("2030-01-04", "v2025.02.03")

	for within, want := range map[string]string{"8.x": newest, ">=9": padded} {
		revision, err := newResolver().Resolve(t.Context(), "apps", f.sync(gitops.Git{SemVer: within}), "")
		require.NoError(t, err)
		assert.Equal(t, want, revision.Hash, within)
	}
}

func TestAGitReferenceThatCannotBeResolvedIsAnInputError(t *testing.T) {
	f := newGitFixture(t)
	for want, c := range map[string]struct {
		git       gitops.Git
		requested string
	}{
		`no branch "mian";.*main`:         {git: gitops.Git{Branch: "mian"}},
		`no tag "hotfx";.*hotfix`:         {git: gitops.Git{Tag: "hotfx"}},
		`no tag is in the range "3.x"`:    {git: gitops.Git{SemVer: "3.x"}},
		`no branch or tag "abc1234"`:      {git: gitops.Git{Branch: "main"}, requested: "abc1234"},
		`credentials.*--revision apps=RE`: {git: f.private("wrong")},
	} {
		_, err := newResolver().Resolve(t.Context(), "apps", f.sync(c.git), c.requested)
		require.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.Regexp(t, `syncs\.apps\.git: .*`+want, err.Error())
	}
}

func TestAServerErrorIsNeitherAnInputErrorNorALackOfAccess(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	defer server.Close()
	sync := gitops.Sync{Git: &gitops.Git{URL: pulumi.String(server.URL + "/apps.git"), Branch: "main"}, Timeout: time.Minute}

	_, err := newResolver().Resolve(t.Context(), "apps", sync, "")
	assert.ErrorContains(t, err, "sync apps: cannot find the revision")
	assert.NotErrorIs(t, err, problem.ErrInvalid)

	_, err = newCheckouts(t).Dir(t.Context(), sync, absentCommit)
	require.Error(t, err)
	assert.False(t, HasNoAccess(err))
}

func TestAServerThatNeverAnswersCountsAsALackOfAccess(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := newCheckouts(t).Dir(ctx, gitops.Sync{Git: &gitops.Git{URL: pulumi.String(server.URL + "/apps.git")}}, absentCommit)
	assert.True(t, HasNoAccess(err), err)
}

func TestAResolverDoesNotSeeLaterPushes(t *testing.T) {
	f := newGitFixture(t)
	resolve := func(r *Resolver, branch string) string {
		revision, err := r.Resolve(t.Context(), "apps", f.sync(gitops.Git{Branch: branch}), "")
		require.NoError(t, err)
		return revision.Hash
	}
	resolver := newResolver()
	require.Equal(t, f.feature, resolve(resolver, "feature"))
	fourth := f.push(t, "fourth")
	assert.Equal(t, f.third, resolve(resolver, "main"), "every branch is read from the first listing")
	assert.Equal(t, fourth, resolve(newResolver(), "main"))
}

func TestGitCheckouts(t *testing.T) {
	f := newGitFixture(t)
	sync := f.sync(gitops.Git{Branch: "main"})

	t.Run("each commit has one folder until Close", func(t *testing.T) {
		checkouts := new(Checkouts)
		var dirs []string
		for version, commit := range map[string]string{"first": f.first, "feature": f.feature, "tagOnly": f.tagOnly} {
			dir, err := checkouts.Dir(t.Context(), sync, commit)
			require.NoError(t, err)
			assert.Equal(t, version, versionIn(t, dir))
			again, err := checkouts.Dir(t.Context(), sync, commit)
			require.NoError(t, err)
			assert.Equal(t, dir, again)
			dirs = append(dirs, dir)
		}
		checkouts.Close()
		for _, dir := range dirs {
			assert.NoDirExists(t, dir)
		}
	})

	t.Run("an absent commit is missing", func(t *testing.T) {
		_, err := newCheckouts(t).Dir(t.Context(), sync, absentCommit)
		assert.True(t, IsMissing(err), err)
		assert.False(t, HasNoAccess(err))
	})

	t.Run("a cluster without credentials does not affect one that has them", func(t *testing.T) {
		checkouts := newCheckouts(t)
		_, err := checkouts.Dir(t.Context(), f.sync(f.private("")), f.first)
		assert.True(t, HasNoAccess(err), err)
		_, err = checkouts.Dir(t.Context(), f.sync(f.private(f.server.Password)), f.first)
		assert.NoError(t, err)
	})

	t.Run("Contains follows the history", func(t *testing.T) {
		checkouts := newCheckouts(t)
		for name, c := range map[string]struct {
			commit, ancestor string
			want             bool
		}{
			"itself":           {f.second, f.second, true},
			"an ancestor":      {f.third, f.first, true},
			"a descendant":     {f.first, f.third, false},
			"another branch":   {f.third, f.feature, false},
			"an absent commit": {f.third, absentCommit, false},
		} {
			contains, err := checkouts.Contains(t.Context(), sync, c.commit, c.ancestor)
			require.NoError(t, err, name)
			assert.Equal(t, c.want, contains, name)
		}
	})

	t.Run("Locate finds a reference that Flux can fetch", func(t *testing.T) {
		type revision = desired.Revision
		checkouts := newCheckouts(t)
		for name, c := range map[string]struct{ stored, want revision }{
			"its branch still has it":  {revision{Hash: f.first, Branch: "feature", AnyBranch: true}, revision{Hash: f.first, Branch: "feature", AnyBranch: true}},
			"its tag still has it":     {revision{Hash: f.first, Tag: "v1.0.0"}, revision{Hash: f.first, Tag: "v1.0.0"}},
			"its branch was deleted":   {revision{Hash: f.first, Branch: "gone"}, revision{Hash: f.first, Branch: "main"}},
			"its tag was moved":        {revision{Hash: f.feature, Tag: "v1.0.0"}, revision{Hash: f.feature, Branch: "feature", AnyBranch: true}},
			"only a tag has it":        {revision{Hash: f.tagOnly, Branch: "temporary", AnyBranch: true}, revision{Hash: f.tagOnly, Tag: "hotfix"}},
			"it was given as the hash": {revision{Hash: f.second, Given: true}, revision{Hash: f.second, Given: true, Branch: "main", AnyBranch: true}},
		} {
			located, err := checkouts.Locate(t.Context(), sync, c.stored)
			require.NoError(t, err, name)
			assert.Equal(t, c.want, located, name)
		}
		_, err := checkouts.Locate(t.Context(), sync, revision{Hash: absentCommit, Branch: "main"})
		assert.True(t, IsMissing(err), err)
	})
}

func TestTheCacheServesNothingToCredentialsThatTheHostRefuses(t *testing.T) {
	f := newGitFixture(t)
	_, err := newCheckouts(t).Dir(t.Context(), f.sync(f.private(f.server.Password)), f.third)
	require.NoError(t, err)
	_, err = newCheckouts(t).Dir(t.Context(), f.sync(f.private("revoked")), f.third)
	assert.True(t, HasNoAccess(err), err)
}

func TestADownloadSignsInAgainOnceTheTokenHasExpired(t *testing.T) {
	f := newGitFixture(t)
	target, err := url.Parse(f.server.HTTP)
	require.NoError(t, err)
	var hour, signIns atomic.Int64
	var isRevoked atomic.Bool
	github := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := r.BasicAuth()
		switch {
		case strings.HasSuffix(r.URL.Path, "/access_tokens"):
			signIns.Add(1)
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"token": "%d"}`, hour.Load())
		case token != fmt.Sprint(hour.Load()) || isRevoked.Load():
			http.Error(w, "expired", http.StatusUnauthorized)
		default:
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(github.Close)
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	sync := f.sync(gitops.Git{URL: pulumi.String(github.URL + f.Path), Branch: "main", GitHubApp: &gitops.GitHubApp{
		AppID: pulumi.String("1"), InstallationID: pulumi.String("2"), BaseURL: pulumi.String(github.URL),
		PrivateKey: pulumi.String(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}})
	checkouts := newCheckouts(t)
	_, err = checkouts.Dir(t.Context(), sync, f.third)
	require.NoError(t, err)
	remote, err := GitRemote(t.Context(), nil, sync.ReadAs, *sync.Git)
	require.NoError(t, err)
	nested, err := new(Repositories).Open(t.Context(), remote)
	require.NoError(t, err)

	hour.Add(1)
	dir, err := checkouts.Dir(t.Context(), sync, f.first)
	require.NoError(t, err)
	assert.Equal(t, "first", versionIn(t, dir))
	assert.EqualValues(t, 3, signIns.Load())

	dir = t.TempDir()
	require.NoError(t, nested.Checkout(t.Context(), f.tagOnly, "", dir))
	assert.Equal(t, "tagOnly", versionIn(t, dir))
	assert.EqualValues(t, 4, signIns.Load())

	isRevoked.Store(true)
	_, err = checkouts.Dir(t.Context(), sync, f.feature)
	assert.ErrorIs(t, err, gitsource.ErrDenied)
	assert.EqualValues(t, 5, signIns.Load())
}

// Over SSH, Git serves only the commits that references point at.
func TestOlderCommitsAreCheckedOutOverSSH(t *testing.T) {
	f := newGitFixture(t)
	fourth, fifth := f.push(t, "fourth"), f.push(t, "fifth")
	sync := f.sync(gitops.Git{
		URL: pulumi.String(f.server.SSH + f.Path), Branch: "main",
		SSHKey: pulumi.String(f.server.Key), KnownHosts: pulumi.String(f.server.KnownHosts),
	})
	checkouts := newCheckouts(t)
	dir, err := checkouts.Dir(t.Context(), sync, fifth)
	require.NoError(t, err)
	assert.Equal(t, "fifth", versionIn(t, dir))

	f.push(t, "after the listing")
	dir, err = checkouts.Dir(t.Context(), sync, fourth)
	require.NoError(t, err)
	assert.Equal(t, "fourth", versionIn(t, dir))
	contains, err := newCheckouts(t).Contains(t.Context(), sync, fourth, f.feature)
	require.NoError(t, err)
	assert.False(t, contains)
}
