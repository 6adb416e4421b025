package gitsource

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// content says whether a download needs the commits' files.
type content bool

const (
	withFiles    content = false
	withoutFiles content = true
)

// request asks a host for a packfile. `man gitprotocol-pack` explains the terms. What the host does not support is left out.
type request struct {
	// wants are commits that references point at or, with byHash, any commits.
	wants  []plumbing.Hash
	byHash bool
	// The host leaves out each of the haves, with its history. For one that is also in shallows, it leaves out only that commit.
	haves, shallows []plumbing.Hash
	// depth limits the history of each want to that many commits. Zero means all.
	depth   int
	content content
	// isThin allows deltas whose bases are in the haves.
	isThin bool
}

// host sends requests for one clone.
type host struct {
	remote  Remote
	listing listing
	// refusesHashes says that the host has refused a commit that no reference points at.
	refusesHashes bool
}

var errRefusesHashes = errors.New("the host serves only the commits that references point at")

// shallows returns the commits whose parents the host itself lacks.
func (h *host) shallows() []plumbing.Hash { return h.listing.advertised.Shallows }

func (h *host) supports(c capability.Capability) bool {
	return h.listing.advertised.Capabilities.Supports(c)
}

// download writes the packfile for a request, and returns the request as it was sent. The credentials worked for the listing,
// so if the host refuses them now, they may have expired. It then signs in again.
func (h *host) download(ctx context.Context, to io.Writer, r request) (request, error) {
	sent, err := h.downloadOnce(ctx, to, r)
	if !errors.Is(err, ErrDenied) || h.remote.Renew == nil {
		return sent, err
	}
	renewed, renewErr := h.remote.Renew(ctx)
	if renewErr != nil {
		return sent, renewErr
	}
	if renewed.Password == h.remote.Password && renewed.Bearer == h.remote.Bearer {
		return sent, err
	}
	h.remote = renewed
	return h.downloadOnce(ctx, to, r)
}

func (h *host) downloadOnce(ctx context.Context, to io.Writer, r request) (request, error) {
	if session := h.listing.statelessSession; session != nil {
		err := classifyError(r.send(ctx, session, h.listing.advertised, to))
		if err != nil {
			h.listing.statelessSession = nil // the references may have moved
		}
		return r, err
	}
	remote, listed := h.remote, h.listing.advertised // the session may outlive this call
	return withSession(ctx, remote, func(session transport.UploadPackSession) (request, error) {
		advertised, err := session.AdvertisedReferencesContext(ctx)
		if err != nil {
			return r, err
		}
		// Over HTTP, Git serves any commit in a reference's history without announcing that.
		if r.byHash && !remote.isStateless() && !advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
			return r, errRefusesHashes
		}
		sent := r
		if !r.byHash {
			sent.wants = currentTips(r.wants, listed, advertised)
		}
		return sent, sent.send(ctx, session, advertised, to)
	})
}

// currentTips replaces each tip whose references have all moved since they were listed with the commit that one points at now.
func currentTips(tips []plumbing.Hash, listed, current *packp.AdvRefs) []plumbing.Hash {
	replacements := map[plumbing.Hash]plumbing.Hash{}
	for name := range current.References {
		replacements[commitOf(listed, name)] = commitOf(current, name)
	}
	for name := range current.References {
		replacements[commitOf(current, name)] = commitOf(current, name)
	}
	var replaced []plumbing.Hash
	for _, tip := range tips {
		if replacement, exists := replacements[tip]; exists {
			replaced = append(replaced, replacement)
		}
	}
	if len(replaced) == 0 {
		return tips // the host says what is wrong
	}
	return replaced
}

func (r request) send(ctx context.Context, session transport.UploadPackSession, advertised *packp.AdvRefs, to io.Writer) error {
	message, err := r.encode(advertised)
	if err != nil {
		return err
	}
	response, err := session.UploadPack(ctx, message)
	if err != nil {
		return err
	}
	defer response.Close()
	return copyDownload(to, response, MaxDownloadBytes)
}

func (r request) encode(advertised *packp.AdvRefs) (*packp.UploadPackRequest, error) {
	message := packp.NewUploadPackRequestFromCapabilities(advertised.Capabilities)
	message.Wants = advertisedHashes(advertised, r.wants)
	message.Haves = slices.Clone(r.haves) // go-git sorts them
	// Without the side-band capabilities, the response body is the plain packfile.
	message.Capabilities.Delete(capability.Sideband)
	message.Capabilities.Delete(capability.Sideband64k)

	// Azure DevOps requires this one. It has no other effect, because all haves are sent at once.
	used := []capability.Capability{capability.MultiACKDetailed}
	// go-git removes thin-pack from what the host advertises. Git had it before shallow, so that stands in for it.
	if r.isThin && advertised.Capabilities.Supports(capability.Shallow) {
		used = append(used, capability.ThinPack)
	}
	if (r.depth > 0 || len(r.shallows) > 0) && advertised.Capabilities.Supports(capability.Shallow) {
		message.Depth = packp.DepthCommits(r.depth)
		message.Shallows = slices.Clone(r.shallows)
		used = append(used, capability.Shallow)
	}
	if r.content == withoutFiles && advertised.Capabilities.Supports(capability.Filter) {
		message.Filter = packp.FilterBlobNone()
		used = append(used, capability.Filter)
	}
	for _, c := range used {
		if err := message.Capabilities.Set(c); err != nil {
			return nil, err
		}
	}
	return message, nil
}

// advertisedHashes returns the hashes by which to ask for some commits. For a commit with an annotated tag it is the hash
// of the tag object, because some hosts serve only the hashes that they advertise.
func advertisedHashes(advertised *packp.AdvRefs, commits []plumbing.Hash) []plumbing.Hash {
	tags := map[plumbing.Hash]plumbing.Hash{}
	for name, commit := range advertised.Peeled {
		tags[commit] = advertised.References[name]
	}
	wants := slices.Clone(commits)
	for i, commit := range wants {
		if tag, isTagged := tags[commit]; isTagged {
			wants[i] = tag
		}
	}
	return wants
}
