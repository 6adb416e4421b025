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

func (r *Resolver) resolveGit(ctx context.Context, g gitops.Git, requested string) (rulebook.Revision, error) {
	switch {
	case commitHash.MatchString(requested):
		return rulebook.Revision{Hash: strings.ToLower(requested), Given: true}, nil
	case requested != "": // it may be a branch or a tag
		g.Branch = requested
		g.Tag = requested
		g.SemVer = ""
	case g.Commit != "":
		return rulebook.Revision{Hash: strings.ToLower(g.Commit), Branch: g.Branch, Given: true}, nil
	}
	url, err := address.Git(text(g.URL))
	if err != nil {
		return rulebook.Revision{}, err
	}
	return r.revisions.get(reference{url, g.Branch, g.Tag, g.SemVer}, func() (rulebook.Revision, error) {
		remote, err := GitRemote(ctx, r.Env, g)
		if err != nil {
			return rulebook.Revision{}, err
		}
		refs, err := r.listRefs(ctx, remote)
		if err != nil {
			return rulebook.Revision{}, err
		}
		return findCommit(ctx, remote, refs, g)
	})
}

// listRefs returns a repository's branches and tags. A successful listing is cached.
func (r *Resolver) listRefs(ctx context.Context, remote gitsource.Remote) (gitsource.Refs, error) {
	if refs, listed := r.refs[remote.URL]; listed {
		return refs, nil
	}
	refs, err := remote.Refs(ctx)
	if err != nil {
		return refs, err
	}
	if r.refs == nil {
		r.refs = map[string]gitsource.Refs{}
	}
	r.refs[remote.URL] = refs
	return refs, nil
}

// findCommit returns the commit of a source's branch or, if there is no such branch, of its tag or semver range.
func findCommit(ctx context.Context, remote gitsource.Remote, refs gitsource.Refs, g gitops.Git) (rulebook.Revision, error) {
	if commit, exists := refs.Branches[g.Branch]; exists {
		return rulebook.Revision{Hash: commit, Branch: g.Branch, AnyBranch: shouldOmitBranch(refs, g.Branch)}, nil
	}
	if g.SemVer != "" {
		tag, err := highestTag(slices.Collect(maps.Keys(refs.Tags)), g.SemVer)
		if err != nil {
			return rulebook.Revision{}, err
		}
		g.Tag = tag
	}
	commit := refs.Tags[g.Tag]
	if commit == "" {
		return rulebook.Revision{}, missingRefError(refs, g)
	}

	// Flux can fetch a commit only through a branch. If no branch contains it, the pin has to name the tag.
	branch, err := remote.BranchOf(ctx, refs, commit)
	revision := rulebook.Revision{Hash: commit, Branch: branch, AnyBranch: shouldOmitBranch(refs, branch)}
	if branch == "" {
		revision.Tag = g.Tag
	}
	return revision, err
}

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

// shouldOmitBranch reports whether a pin should leave its branch out, because the branch is not the default
// one and may be deleted. Flux then clones every branch to find the commit, which works only in a
// repository that has a default branch.
func shouldOmitBranch(refs gitsource.Refs, branch string) bool {
	return branch != "" && refs.Default != "" && branch != refs.Default
}

// GitRemote returns a source's repository with the source's own credentials. If it has none and is hosted
// by a cloud, the caller's cloud credentials are used. The inputs must be literals.
func GitRemote(ctx context.Context, env environ.Vars, g gitops.Git) (gitsource.Remote, error) {
	url, err := address.Git(text(g.URL))
	if err != nil {
		return gitsource.Remote{}, err
	}
	remote := gitsource.Remote{
		URL: url, Username: text(g.Username), Password: text(g.Password), CA: text(g.CA),
		SSHKey: text(g.SSHKey), KnownHosts: text(g.KnownHosts),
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
		if err := signInToGit(ctx, env, &remote); err != nil {
			return gitsource.Remote{}, err
		}
	}
	return remote, nil
}
