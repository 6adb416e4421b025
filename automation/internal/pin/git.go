package pin

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

var commitHash = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)

func (r *Resolver) resolveGit(ctx context.Context, sync gitops.Sync, requested string) (desired.Revision, error) {
	g := *sync.Git
	switch {
	case commitHash.MatchString(requested):
		return desired.Revision{Hash: strings.ToLower(requested), Given: true}, nil
	case requested != "": // it may be a branch or a tag
		g.Branch = requested
		g.Tag = requested
		g.SemVer = ""
	case g.Commit != "":
		return desired.Revision{Hash: strings.ToLower(g.Commit), Branch: g.Branch, Given: true}, nil
	}
	if _, err := address.Git(text(g.URL)); err != nil {
		return desired.Revision{}, err
	}
	return r.revisions.get(sync, fmt.Sprintf("%q", []string{g.Branch, g.Tag, g.SemVer}), func() (desired.Revision, error) {
		remote, err := GitRemote(ctx, r.Env, sync.ReadAs, g)
		if err != nil {
			return desired.Revision{}, err
		}
		repository, err := r.Repositories.Open(ctx, remote)
		if err != nil {
			return desired.Revision{}, err
		}
		return findCommit(ctx, repository, g)
	})
}

// findCommit returns the revision of the commit that a source follows.
func findCommit(ctx context.Context, repository *Repository, g gitops.Git) (desired.Revision, error) {
	if repository.Refs.Branches[g.Branch] != "" {
		return repository.Head(g.Branch), nil
	}
	tag, commit, err := repository.Latest(ctx, g)
	if err != nil {
		return desired.Revision{}, err
	}
	return repository.Locate(ctx, commit, tag)
}

// Latest returns the name and the commit of a source's branch or, if there is no such branch, of its tag or of the
// highest tag in its semver range.
func (r *Repository) Latest(ctx context.Context, g gitops.Git) (name, commit string, err error) {
	if tip := r.Refs.Branches[g.Branch]; tip != "" {
		return g.Branch, tip, nil
	}
	if g.SemVer != "" {
		g.Tag, err = r.HighestTag(ctx, g.SemVer)
		if err != nil {
			return "", "", err
		}
		if g.Tag == "" {
			return "", "", emptyRangeError(g.SemVer)
		}
	}
	commit = r.Refs.Tags[g.Tag]
	if commit == "" {
		return "", "", missingRefError(r.Refs, g)
	}
	return g.Tag, commit, nil
}

// IsCommit reports whether a revision's hash is that of a Git commit, rather than a digest or a chart's version.
func IsCommit(hash string) bool { return commitHash.MatchString(hash) }

func missingRefError(refs gitsource.Refs, g gitops.Git) error {
	switch {
	case g.Tag == "":
		branches := slices.Collect(maps.Keys(refs.Branches))
		return problem.Errorf("the repository has no branch %q; %s", g.Branch, problem.Suggest(g.Branch, branches))
	case g.Branch == "":
		tags := slices.Collect(maps.Keys(refs.Tags))
		return problem.Errorf("the repository has no tag %q; %s", g.Tag, problem.Suggest(g.Tag, tags))
	default:
		return problem.Errorf("the repository has no branch or tag %q; name one, or give a commit's full hash", g.Tag)
	}
}

// GitRemote returns a source's repository with the source's own credentials. If it has none and is hosted
// by a cloud, the caller's cloud credentials are used. The inputs must be literals.
func GitRemote(ctx context.Context, env environ.Vars, access amazon.Access, g gitops.Git) (gitsource.Remote, error) {
	url, err := address.Git(text(g.URL))
	if err != nil {
		return gitsource.Remote{}, err
	}
	remote := gitsource.Remote{
		URL: url, Username: text(g.Username), Password: text(g.Password), CA: text(g.CA),
		SSHKey: text(g.SSHKey), KnownHosts: text(g.KnownHosts),
		Renew: func(ctx context.Context) (gitsource.Remote, error) { return GitRemote(ctx, env, access, g) },
	}
	if g.GitHubApp != nil {
		app := gitsource.GitHubApp{
			AppID: text(g.GitHubApp.AppID), InstallationID: text(g.GitHubApp.InstallationID),
			PrivateKey: text(g.GitHubApp.PrivateKey), BaseURL: text(g.GitHubApp.BaseURL),
		}
		if err := app.SignIn(ctx, &remote); err != nil {
			return gitsource.Remote{}, err
		}
	}
	if remote.Password == "" {
		if err := signInToGit(ctx, env, access, &remote); err != nil {
			return gitsource.Remote{}, err
		}
	}
	return remote, nil
}
