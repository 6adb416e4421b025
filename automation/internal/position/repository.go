package position

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/commitpage"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
)

// repositories holds the repositories of one call, by URL. Each has a queue of work, so that it is listed once,
// and a host that does not respond delays no other.
type repositories struct {
	env   environ.Vars
	byURL map[string]*repository
	all   []*repository
}

// at returns the repository of a source, which may then be read with that source's credentials.
func (rs *repositories) at(s source) *repository {
	key := s.url + " " + s.sync.ReadAs.AccountOf(s.url)
	r := rs.byURL[key]
	if r == nil {
		r = &repository{env: rs.env, err: s.err}
		rs.all = append(rs.all, r)
	}
	if s.err == nil {
		rs.byURL[key] = r
	}
	r.sources = append(r.sources, s)
	r.hasSecretURL = r.hasSecretURL || s.shownURL() != s.url
	return r
}

// read does the work of every repository.
func (rs *repositories) read(ctx context.Context) {
	await.Each(rs.all, maxConcurrentReads, func(_ int, r *repository) {
		for _, work := range r.queue {
			work(ctx)
		}
		if r.clone != nil {
			r.clone.Close()
		}
	})
}

func (r Reader) newRepositories() *repositories {
	return &repositories{env: r.Env, byURL: map[string]*repository{}}
}

// repository is a Git repository or one in a registry. It connects and downloads only when that is first needed.
// It is not safe for concurrent use.
type repository struct {
	env environ.Vars
	// sources all have its URL. One cluster may lack the credentials that another has.
	sources []source
	queue   []func(context.Context)
	// hasSecretURL says that some cluster has the URL from a secret.
	hasSecretURL bool

	// Once it is open, git or registry is set, or else err.
	git      *pin.Repository
	registry *ocisource.Repository
	err      error
	// used is the source whose credentials were tried last.
	used source

	clone     *gitsource.Clone
	artifacts memo.Cache[desired.Commit]
	tips      memo.Cache[tip]
}

// tip is the latest revision of a branch, a tag or a range, with the name of the branch or the tag.
type tip struct{ name, hash string }

func (r *repository) isOCI() bool { return r.sources[0].sync.OCI != nil }

// open connects with each distinct set of credentials in turn, until the host accepts one.
func (r *repository) open(ctx context.Context) error {
	if r.git != nil || r.registry != nil || r.err != nil {
		return r.err
	}
	tried := map[string]bool{}
	for _, s := range r.sources {
		if tried[s.credentials()] {
			continue
		}
		tried[s.credentials()] = true
		r.used = s
		if r.isOCI() {
			r.registry, r.err = s.openRegistry(ctx, r.env)
		} else {
			r.git, r.err = s.openGit(ctx, r.env)
		}
		if r.err == nil || ctx.Err() != nil {
			break
		}
	}
	return r.err
}

// latest returns the revision that a rollout would take from a source now.
func (r *repository) latest(ctx context.Context, s source) (tip, error) {
	if err := r.open(ctx); err != nil {
		return tip{}, err
	}
	return r.tips.Get(follows(s.sync), func() (t tip, err error) {
		if r.isOCI() {
			t.name, t.hash, err = pin.LatestArtifact(ctx, *r.registry, *s.sync.OCI)
		} else {
			t.name, t.hash, err = r.git.Latest(ctx, *s.sync.Git)
		}
		return t, err
	})
}

// cloneWith returns a clone of every branch and tag, if that has some commits.
func (r *repository) cloneWith(ctx context.Context, hashes ...string) (*gitsource.Clone, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	if r.clone == nil {
		followed := ""
		if g := r.used.sync.Git; g != nil {
			followed = g.Branch
		}
		r.clone = r.git.Remote.Clone(r.git.Refs, r.git.Refs.Tips(followed))
	}
	for _, hash := range hashes {
		err := r.clone.Require(ctx, hash)
		if errors.Is(err, gitsource.ErrNoCommit) {
			return nil, fmt.Errorf("commit %s is on no branch or tag, as after a force push; push it to a branch, or roll out another", health.Short(hash))
		}
		if err != nil {
			return nil, err
		}
	}
	return r.clone, nil
}

// compare returns the commits that only to has, and those that only from has. Each list holds at most limit of them.
func (r *repository) compare(ctx context.Context, from, to string, limit int) (onlyTo, onlyFrom *List, err error) {
	clone, err := r.cloneWith(ctx, from, to)
	if err != nil {
		return nil, nil, err
	}
	onlyTo, err = r.listOf(ctx, clone, from, to, limit)
	if err != nil {
		return nil, nil, err
	}
	onlyFrom, err = r.listOf(ctx, clone, to, from, limit)
	if err != nil {
		return nil, nil, err
	}
	return onlyTo, onlyFrom, nil
}

func (r *repository) listOf(ctx context.Context, clone *gitsource.Clone, from, to string, limit int) (*List, error) {
	newest, total, err := clone.Range(ctx, from, to, limit)
	list := &List{Commits: []Commit{}, Total: total}
	for _, commit := range newest {
		list.Commits = append(list.Commits, r.linked(commitFromGit(commit)))
	}
	return list, err
}

// commit describes a revision from the run record or, if that lacks the description, from the source. With an error,
// the result still has the hash.
func (r *repository) commit(ctx context.Context, revision desired.Revision) (Commit, error) {
	commit, err := r.describe(ctx, revision)
	return r.linked(commit), err
}

// linked returns a commit with the URL of its page.
func (r *repository) linked(commit Commit) Commit {
	if !r.hasSecretURL {
		commit.URL = commitpage.URL(r.sources[0].url, commit.Revision)
	}
	return commit
}

func (r *repository) describe(ctx context.Context, revision desired.Revision) (Commit, error) {
	recorded := CommitOf(revision.Hash, revision.Commit)
	if !revision.Commit.IsZero() {
		return recorded, nil
	}
	if err := r.open(ctx); err != nil {
		return recorded, err
	}
	if r.isOCI() {
		found, err := r.artifacts.Get(revision.Hash, func() (desired.Commit, error) { return pin.ArtifactCommit(ctx, *r.registry, revision.Hash) })
		return CommitOf(revision.Hash, found), err
	}
	clone, err := r.cloneWith(ctx, revision.Hash)
	if err != nil {
		return recorded, err
	}
	found, err := clone.Commit(ctx, revision.Hash)
	if err != nil {
		return recorded, err
	}
	return commitFromGit(found), nil
}

func commitFromGit(c gitsource.Commit) Commit {
	return CommitOf(c.Hash, desired.Commit{Subject: c.Subject, Author: c.Author, Time: c.Time})
}

// reason returns an error from reading the repository as a line for people, without secrets.
func (r *repository) reason(err error) string {
	text := err.Error()
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		text = "the source was not read in time; check that this machine can reach its host, and try again"
	case isNetwork:
		text = "cannot reach the source: " + network.Error() + "; check its URL, and this machine's network"
	case errors.Is(err, gitsource.ErrDenied), errors.Is(err, ocisource.ErrDenied):
		text += "; " + r.used.remedyForDenial()
	case errors.Is(err, ocisource.ErrNotFound):
		text = "the registry does not have the tag or the digest; push it, or roll out another"
	}
	text = r.sources[0].description.redact(text)
	if r.used.description != nil {
		text = r.used.description.redact(text)
	}
	return line(text)
}

func sortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }
