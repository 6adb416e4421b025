package pin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

// Repositories lists each Git repository once, so that every sync and nested source of a run sees the same branches
// and tags. Its zero value is ready for use, and is safe for concurrent use.
type Repositories struct {
	// opened holds a *Repository for each remote's Key that has been listed.
	opened   sync.Map
	attempts memo.Cache[*Repository]
}

// Repository is a Git repository as it was when it was listed. It is safe for concurrent use.
type Repository struct {
	// Remote has the credentials with which the listing succeeded.
	Remote gitsource.Remote
	Refs   gitsource.Refs

	highestTags memo.Cache[string]
	branches    memo.Cache[string]
	// cloning lets one clone be open at a time, so that each finds in the cache what the last has downloaded.
	cloning sync.Mutex
}

// Open returns the repository at a remote's URL. Once any credentials have worked for it, they serve every caller.
func (r *Repositories) Open(ctx context.Context, remote gitsource.Remote) (*Repository, error) {
	if opened, isOpen := r.opened.Load(remote.Key()); isOpen {
		return opened.(*Repository), nil
	}
	return r.attempts.Get(fmt.Sprintf("%#v", remote), func() (*Repository, error) {
		refs, err := remote.Refs(ctx)
		if err != nil {
			return nil, err
		}
		first, _ := r.opened.LoadOrStore(remote.Key(), &Repository{Remote: remote, Refs: refs})
		return first.(*Repository), nil
	})
}

// HighestTag returns the highest tag in a range, or "" if none is. Versions that differ only in their build metadata
// are equal, and of those Flux takes the one with the newest commit.
func (r *Repository) HighestTag(ctx context.Context, within string) (string, error) {
	return r.highestTags.Get(within, func() (string, error) {
		tags, err := InRange(slices.Sorted(maps.Keys(r.Refs.Tags)), within)
		if err != nil || len(tags) == 0 {
			return "", err
		}
		highest := semver.MustParse(tags[0])
		tied := slices.DeleteFunc(tags, func(tag string) bool { return !semver.MustParse(tag).Equal(highest) })
		var commits []string
		for _, tag := range tied {
			commits = append(commits, r.Refs.Tags[tag])
		}
		newest, err := r.newest(ctx, commits)
		if err != nil {
			return "", err
		}
		return tied[slices.Index(commits, newest)], nil
	})
}

// newest returns the one of some tagged commits that was committed last. It downloads nothing if they are all the same.
func (r *Repository) newest(ctx context.Context, commits []string) (string, error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(commits)))
	if len(distinct) == 1 {
		return distinct[0], nil
	}
	var newest gitsource.Commit
	err := r.withClone(distinct, func(clone *gitsource.Clone) error {
		for _, hash := range distinct {
			commit, err := clone.Commit(ctx, hash)
			if err != nil {
				return err
			}
			if newest.Hash == "" || commit.Time.After(newest.Time) {
				newest = commit
			}
		}
		return nil
	})
	return newest.Hash, err
}

func (r *Repository) withClone(tips []string, read func(*gitsource.Clone) error) error {
	r.cloning.Lock()
	defer r.cloning.Unlock()
	clone := r.Remote.Clone(r.Refs, tips)
	defer clone.Close()
	return read(clone)
}

// Checkout writes a commit's files into an empty folder. Any reference may point at the commit, or it may be in the history of
// a branch or a tag. The likely branch, which may be empty, is searched first. If none has it, the error matches IsMissing.
func (r *Repository) Checkout(ctx context.Context, commit, likelyBranch, dir string) error {
	tips := r.Refs.Tips(likelyBranch)
	if r.Refs.PointAt(commit) {
		tips = []string{commit}
	}
	return r.withClone(tips, func(clone *gitsource.Clone) error { return clone.Checkout(ctx, commit, dir) })
}

// Head returns the revision at the tip of a branch, which must exist.
func (r *Repository) Head(branch string) desired.Revision {
	return desired.Revision{Hash: r.Refs.Branches[branch], Branch: branch, AnyBranch: shouldOmitBranch(r.Refs, branch)}
}

// Locate returns the revision of a commit that a tag or another reference points at. Flux can fetch a commit only
// through a branch. If no branch contains it, the revision names the tag instead, which may be empty.
func (r *Repository) Locate(ctx context.Context, commit, tag string) (desired.Revision, error) {
	branch, err := r.branches.Get(commit, func() (branch string, err error) {
		err = r.withClone(r.Refs.Tips(""), func(clone *gitsource.Clone) error {
			// Long-lived branches come first, because a pin to a feature branch breaks when that branch is deleted.
			branch, err = clone.BranchOf(ctx, commit, "main", "master")
			return err
		})
		return branch, err
	})
	revision := desired.Revision{Hash: commit, Branch: branch, AnyBranch: shouldOmitBranch(r.Refs, branch)}
	if branch == "" {
		revision.Tag = tag
	}
	return revision, err
}

// shouldOmitBranch reports whether a pin should leave its branch out, because the branch is not the default
// one and may be deleted. Flux then clones every branch to find the commit, which works only in a
// repository that has a default branch.
func shouldOmitBranch(refs gitsource.Refs, branch string) bool {
	return branch != "" && refs.Default != "" && branch != refs.Default
}
