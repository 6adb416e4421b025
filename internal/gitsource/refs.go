package gitsource

import (
	"context"
	"errors"
	"strings"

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
}

// Refs lists the references. It downloads nothing else.
func (r Remote) Refs(ctx context.Context) (Refs, error) {
	refs := Refs{Branches: map[string]string{}, Tags: map[string]string{}, Others: map[string]string{}}
	err := r.withSession(ctx, func(session transport.UploadPackSession) error {
		advertised, err := session.AdvertisedReferencesContext(ctx)
		if errors.Is(err, transport.ErrEmptyRemoteRepository) {
			return nil
		}
		if err != nil {
			return err
		}
		for name, hash := range advertised.References {
			if commit, annotated := advertised.Peeled[name]; annotated {
				hash = commit // Flux cannot fetch a tag object's own hash
			}
			if branch, isBranch := strings.CutPrefix(name, "refs/heads/"); isBranch {
				refs.Branches[branch] = hash.String()
			} else if tag, isTag := strings.CutPrefix(name, "refs/tags/"); isTag {
				refs.Tags[tag] = hash.String()
			} else {
				refs.Others[name] = hash.String()
			}
		}
		for _, symref := range advertised.Capabilities.Get(capability.SymRef) {
			if branch, isHead := strings.CutPrefix(symref, "HEAD:refs/heads/"); isHead && refs.Branches[branch] != "" {
				refs.Default = branch
			}
		}
		return nil
	})
	return refs, err
}
