package position

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/stacks"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// repo is a repository on the real git program, behind a proxy that counts listings, downloads and sign-ins.
type repo struct {
	*lab.Repository
	t                            *testing.T
	server                       *lab.Git
	url                          string
	listings, downloads, signIns atomic.Int32
}

func newRepo(t *testing.T) *repo {
	t.Setenv(scratch.CacheVariable, t.TempDir())
	t.Setenv(scratch.KeyVariable, "only for this test")
	server, stop, err := lab.StartGit(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	r := &repo{t: t, server: server}
	r.Repository, err = server.NewRepository(t.Context(), "apps", t.TempDir())
	require.NoError(t, err)
	r.git("config user.name team-a")

	upstream, err := url.Parse(server.HTTP)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			r.downloads.Add(1)
		} else {
			r.listings.Add(1)
		}
		if request.Header.Get("Authorization") != "" {
			r.signIns.Add(1)
		}
		forward.ServeHTTP(w, request)
	}))
	t.Cleanup(proxy.Close)
	r.url = proxy.URL + r.Path
	return r
}

// git runs commands, and returns what the last one printed.
func (r *repo) git(commands ...string) (printed string) {
	r.t.Helper()
	for _, command := range commands {
		var err error
		printed, err = r.Run(r.t.Context(), strings.Fields(command))
		require.NoError(r.t, err)
	}
	return printed
}

// commit makes a commit with each subject on the current branch, and returns the last.
func (r *repo) commit(subjects ...string) string {
	for _, subject := range subjects {
		_, err := r.Run(r.t.Context(), []string{"commit", "--allow-empty", "--message", subject})
		require.NoError(r.t, err)
	}
	return r.git("rev-parse HEAD")
}

func (r *repo) publish() { r.git("push --mirror origin") }

// sync returns a sync of the repository.
func (r *repo) sync(g gitops.Git) gitops.Sync {
	g.URL = pulumi.String(r.url)
	return gitops.Sync{Git: &g}
}

// privateSync returns a sync on the server that requires the password in a variable.
func (r *repo) privateSync(variable string) gitops.Sync {
	return gitops.Sync{Git: &gitops.Git{
		URL: pulumi.String(r.server.HTTPS + r.Path), CA: pulumi.String(r.server.CA),
		Username: pulumi.String(r.server.Username), Password: stacks.Reference{Env: variable},
	}}
}

// releaseAt returns a release with one sync, named app. Like an older record, it has only the revision's hash.
func releaseAt(sync gitops.Sync, hash string) *Release {
	release := &Release{Load: loader(stacks.Cluster{Syncs: gitops.Syncs{"app": sync}}, pin.Tree{})}
	if hash != "" {
		release.Revisions = map[string]desired.Revision{"app": {Hash: hash, Source: pin.Source(sync)}}
	}
	return release
}

func loader(c stacks.Cluster, tree pin.Tree) func(context.Context) (stacks.Cluster, pin.Tree, error) {
	c.Kubernetes = &stacks.Kubernetes{}
	return func(context.Context) (stacks.Cluster, pin.Tree, error) { return c, tree, nil }
}

// wave returns a wave with a healthy cluster for each release, and one that was never deployed for each nil.
func wave(name string, releases ...*Release) Wave {
	w := Wave{Name: name}
	for n, release := range releases {
		c := Cluster{Name: fmt.Sprint(name, n+1), Syncs: []string{"app"}, Written: release}
		if release != nil {
			c.Verified = release.Release
		}
		w.Clusters = append(w.Clusters, c)
	}
	return w
}

// summary returns a line for each position: its clusters, its subject or else its state, and its distances.
func summary(report *Report) []string {
	var lines []string
	for _, p := range report.Syncs {
		parts := []string{strings.Join(p.Clusters, ","), string(p.State)}
		if p.Commit != nil && p.Commit.Subject != "" {
			parts[1] = p.Commit.Subject
		}
		if p.Latest != nil {
			parts = append(parts, p.Latest.String())
		}
		for _, distance := range p.Previous {
			parts = append(parts, distance.String())
		}
		lines = append(lines, strings.Join(parts, " | "))
	}
	return lines
}
