package gitsource

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// Refs are a repository's branches and tags, each with the hash of its commit.
type Refs struct {
	Branches, Tags map[string]string
	// Others holds the remaining references by their full names, such as refs/pull/7/merge.
	Others map[string]string
	// Default is the branch that HEAD points to, which Git hosts refuse to delete. It is empty if there is none.
	Default string

	listing listing
}

// listing is what a host said when it was asked for its references.
type listing struct {
	advertised *packp.AdvRefs
	// statelessSession is set for HTTP. It holds no connection, and saves each download from listing the references again.
	statelessSession transport.UploadPackSession
}

// Refs lists the references. It downloads nothing else, and never uses the cache.
func (r Remote) Refs(ctx context.Context) (Refs, error) {
	listed, err := withSession(ctx, r, func(session transport.UploadPackSession) (l listing, err error) {
		l.advertised, err = session.AdvertisedReferencesContext(ctx)
		if errors.Is(err, transport.ErrEmptyRemoteRepository) {
			return listing{advertised: packp.NewAdvRefs()}, nil
		}
		if r.isStateless() {
			l.statelessSession = session
		}
		return l, err
	})
	if err != nil {
		return Refs{}, err
	}
	refs := Refs{Branches: map[string]string{}, Tags: map[string]string{}, Others: map[string]string{}, listing: listed}
	for name := range listed.advertised.References {
		commit := commitOf(listed.advertised, name).String()
		if branch, isBranch := strings.CutPrefix(name, "refs/heads/"); isBranch {
			refs.Branches[branch] = commit
		} else if tag, isTag := strings.CutPrefix(name, "refs/tags/"); isTag {
			refs.Tags[tag] = commit
		} else {
			refs.Others[name] = commit
		}
	}
	for _, symref := range listed.advertised.Capabilities.Get(capability.SymRef) {
		if branch, isHead := strings.CutPrefix(symref, "HEAD:refs/heads/"); isHead && refs.Branches[branch] != "" {
			refs.Default = branch
		}
	}
	return refs, nil
}

// commitOf returns the commit that a reference points at. Flux cannot fetch an annotated tag by its own hash.
func commitOf(advertised *packp.AdvRefs, name string) plumbing.Hash {
	if commit, isAnnotated := advertised.Peeled[name]; isAnnotated {
		return commit
	}
	return advertised.References[name]
}

// Tips returns the commits of all branches and tags. That of the likely branch, which need not exist, is first, and
// then that of the default branch.
func (r Refs) Tips(likelyBranch string) []string {
	preferred := []string{r.Branches[likelyBranch], r.Branches[r.Default]}
	preferred = slices.DeleteFunc(preferred, func(tip string) bool { return tip == "" })
	return slices.Concat(preferred, slices.Sorted(maps.Values(r.Branches)), slices.Sorted(maps.Values(r.Tags)))
}

// PointAt reports whether any reference points at a commit, including those that are neither branches nor tags.
func (r Refs) PointAt(commit string) bool {
	return slices.Contains(slices.AppendSeq(r.Tips(""), maps.Values(r.Others)), commit)
}
