package pin

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

var commitHash = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)

func (r *Resolver) git(ctx context.Context, g gitops.Git, asked string) (rulebook.Revision, error) {
	switch {
	case commitHash.MatchString(asked):
		return rulebook.Revision{Hash: strings.ToLower(asked), Given: true}, nil
	case asked != "":
		g.Branch, g.Tag, g.SemVer = asked, asked, ""
	case g.Commit != "":
		return rulebook.Revision{Hash: strings.ToLower(g.Commit), Branch: g.Branch, Given: true}, nil
	}
	url, err := address.Git(text(g.URL))
	if err != nil {
		return rulebook.Revision{}, err
	}
	return r.once(question{url, g.Branch, g.Tag, g.SemVer}, func() (rulebook.Revision, error) {
		remote, err := Remote(ctx, r.Env, g)
		if err != nil {
			return rulebook.Revision{}, err
		}
		refs, listed := r.refs[url]
		if !listed {
			if refs, err = remote.Refs(ctx); err != nil {
				return rulebook.Revision{}, err
			}
			if r.refs == nil {
				r.refs = map[string]gitsource.Refs{}
			}
			r.refs[url] = refs
		}
		return find(ctx, remote, refs, g)
	})
}

func find(ctx context.Context, remote gitsource.Remote, refs gitsource.Refs, g gitops.Git) (revision rulebook.Revision, err error) {
	if commit, exists := refs.Branches[g.Branch]; exists {
		return rulebook.Revision{Hash: commit, Branch: g.Branch, AnyBranch: mayBeDeleted(refs, g.Branch)}, nil
	}
	branches, tags := slices.Collect(maps.Keys(refs.Branches)), slices.Collect(maps.Keys(refs.Tags))
	if g.SemVer != "" {
		if g.Tag, err = highest(tags, g.SemVer); err != nil {
			return revision, err
		}
	}
	switch revision.Hash = refs.Tags[g.Tag]; {
	case revision.Hash != "":
	case g.Tag == "":
		return revision, problem.Errorf("the repository has no branch %q; %s", g.Branch, problem.Suggest(g.Branch, branches))
	case g.Branch == "":
		return revision, problem.Errorf("the repository has no tag %q; %s", g.Tag, problem.Suggest(g.Tag, tags))
	default:
		return revision, problem.Errorf("the repository has no branch or tag %q; name one, or give a commit's full hash", g.Tag)
	}
	// Flux fetches a commit only through a branch.
	revision.Branch, err = remote.BranchOf(ctx, refs, revision.Hash)
	if revision.Branch == "" {
		revision.Tag = g.Tag
	}
	revision.AnyBranch = mayBeDeleted(refs, revision.Branch)
	return revision, err
}

// mayBeDeleted reports whether a pin should leave its branch out. Flux then clones every branch to find the
// commit, which it can do only in a repository that has a default one.
func mayBeDeleted(refs gitsource.Refs, branch string) bool {
	return branch != "" && refs.Default != "" && branch != refs.Default
}

// Remote signs in to a repository as its sync does or else, in a cloud, as the caller. The inputs must be literals.
func Remote(ctx context.Context, env environ.Vars, g gitops.Git) (gitsource.Remote, error) {
	url, err := address.Git(text(g.URL))
	remote := gitsource.Remote{
		URL: url, Username: text(g.Username), Password: text(g.Password), CA: text(g.CA),
		SSHKey: text(g.SSHKey), KnownHosts: text(g.KnownHosts),
	}
	if app := g.GitHubApp; app != nil && err == nil {
		err = gitsource.GitHubApp{
			AppID: text(app.AppID), InstallationID: text(app.InstallationID), PrivateKey: text(app.PrivateKey), BaseURL: text(app.BaseURL),
		}.SignIn(ctx, &remote)
	}
	if err == nil && remote.Password == "" {
		err = signInToGit(ctx, env, &remote)
	}
	return remote, err
}
