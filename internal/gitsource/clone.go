package gitsource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// Clone is a copy of some commits, in a temporary folder.
type Clone struct {
	dir     string
	objects *pack
}

// Clone downloads the commits at the tips of some branches or tags, with their history.
// The caller closes the result. A repository that is over a limit fails with ErrTooLarge.
func (r Remote) Clone(ctx context.Context, tips []string) (*Clone, error) {
	return r.clone(ctx, tips, false)
}

// CloneTip downloads the commit at the tip of a branch or tag, without its history where the host allows.
func (r Remote) CloneTip(ctx context.Context, tip string) (*Clone, error) {
	return r.clone(ctx, []string{tip}, true)
}

func (r Remote) clone(ctx context.Context, tips []string, shallow bool) (*Clone, error) {
	dir, err := scratch.Dir("clone")
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, "pack"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &Clone{dir, newPack(file)}
	if err := r.download(ctx, file, tips, shallow); err != nil {
		c.Close()
		return nil, err
	}
	err = c.objects.index(ctx)
	if err == nil {
		return c, nil
	}
	c.Close()
	if errors.Is(err, ErrTooLarge) || ctx.Err() != nil {
		return nil, err
	}
	return nil, fmt.Errorf("the download from the host is incomplete or cannot be unpacked: %w; check the free space in %s, and try again", err, os.TempDir())
}

// download writes the packfile that the host sends for some tips.
func (r Remote) download(ctx context.Context, to io.Writer, tips []string, shallow bool) error {
	return r.talk(ctx, func(session transport.UploadPackSession) error {
		advertised, err := session.AdvertisedReferencesContext(ctx)
		if err != nil {
			return err
		}
		request := packp.NewUploadPackRequestFromCapabilities(advertised.Capabilities)
		// Without a side band the answer is the pack itself.
		request.Capabilities.Delete(capability.Sideband)
		request.Capabilities.Delete(capability.Sideband64k)
		// Azure DevOps insists on this, which changes nothing when we have no commits to offer.
		if err := request.Capabilities.Set(capability.MultiACKDetailed); err != nil {
			return err
		}
		if shallow && advertised.Capabilities.Supports(capability.Shallow) {
			request.Depth = packp.DepthCommits(1)
			if err := request.Capabilities.Set(capability.Shallow); err != nil {
				return err
			}
		}
		request.Wants = wanted(advertised, tips)
		response, err := session.UploadPack(ctx, request)
		if err != nil {
			return err
		}
		defer response.Close()
		return copyDownload(to, response, MaxDownloadBytes)
	})
}

// wanted asks for a tagged commit by its tag: hosts serve only what they advertise.
func wanted(advertised *packp.AdvRefs, tips []string) []plumbing.Hash {
	var wants []plumbing.Hash
	for _, tip := range slices.Compact(slices.Sorted(slices.Values(tips))) {
		want := plumbing.NewHash(tip)
		for name, commit := range advertised.Peeled {
			if commit.String() == tip {
				want = advertised.References[name]
			}
		}
		wants = append(wants, want)
	}
	return wants
}

// Close removes the copy.
func (c *Clone) Close() {
	c.objects.Close()
	_ = os.RemoveAll(c.dir)
}

// IsAncestor reports whether a commit is another one, or in its history.
func (c *Clone) IsAncestor(commit, of string) (bool, error) {
	older, err := object.GetCommit(c.objects, plumbing.NewHash(commit))
	if err != nil {
		return false, nil //nolint:nilerr // what the history holds was cloned with it
	}
	newer, err := object.GetCommit(c.objects, plumbing.NewHash(of))
	if err != nil {
		return false, err
	}
	return older.IsAncestor(newer)
}

// BranchOf returns a branch that holds a commit, or nothing. It clones unless the main branch ends there.
func (r Remote) BranchOf(ctx context.Context, refs Refs, commit string) (string, error) {
	names := slices.Sorted(maps.Keys(refs.Branches))
	// Feature branches get deleted, and the pin would then break.
	slices.SortStableFunc(names, func(a, b string) int { return lasting(b) - lasting(a) })
	if len(names) == 0 {
		return "", nil
	} else if refs.Branches[names[0]] == commit {
		return names[0], nil
	}
	clone, err := r.Clone(ctx, slices.Collect(maps.Values(refs.Branches)))
	if err != nil {
		return "", err
	}
	defer clone.Close()
	for _, name := range names {
		if holds, err := clone.IsAncestor(commit, refs.Branches[name]); holds || err != nil {
			return name, err
		}
	}
	return "", nil
}

func lasting(branch string) int { return slices.Index([]string{"master", "main"}, branch) }
