package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	listTimeout  = time.Minute
	cloneTimeout = 10 * time.Minute

	maxCommitFiles = 100_000
	maxCommitBytes = 512 << 20
)

// loadGitCredentials reads every Git credential, and reports all those that cannot be read.
func (p *syncPass) loadGitCredentials(ctx context.Context) error {
	// A replica's disk is small and does not outlive it.
	r := gitsource.Remote{URL: p.spec.Repository, Username: p.spec.GitUsername, Uncached: true}
	var passwordErr, keyErr, knownHostsErr, caErr, tokenErr error
	r.Password, passwordErr = p.readSecret(ctx, p.spec.GitPassword)
	r.SSHKey, keyErr = p.readSecret(ctx, p.spec.GitSSHKey)
	r.KnownHosts, knownHostsErr = p.secrets.read(ctx, p.spec.GitKnownHosts)
	r.CA, caErr = p.secrets.read(ctx, p.spec.GitCA)
	if p.spec.UsesIdentityForGit() {
		r.Bearer, tokenErr = p.azure.Token(ctx, arm.DevOpsScope)
		p.secretValues = append(p.secretValues, r.Bearer)
	}
	p.remote = r
	return errors.Join(passwordErr, keyErr, knownHostsErr, caErr, tokenErr)
}

// listRefs fetches the repository's branches and tags, unless this sync already has them.
func (p *syncPass) listRefs(ctx context.Context) error {
	if p.refs != nil {
		return nil
	}
	if err := p.loadGitCredentials(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	refs, err := p.remote.Refs(ctx)
	switch {
	case err == nil:
		p.refs = &refs
		return nil
	case errors.Is(err, gitsource.ErrDenied) && p.spec.UsesIdentityForGit():
		err = fmt.Errorf("%w; add the agent's identity to the Azure DevOps organisation, with permission to read the repository", err)
	case errors.Is(err, gitsource.ErrDenied):
		err = fmt.Errorf("%w; check --git-password or --git-ssh-key", err)
	}
	return fmt.Errorf("reading %s: %w", p.spec.Repository, err)
}

// resolveRef returns the commit that the configured branch, tag or commit refers to.
func (p *syncPass) resolveRef(ctx context.Context) (string, error) {
	if err := p.listRefs(ctx); err != nil {
		return "", err
	}
	if p.spec.Commit != "" {
		return p.spec.Commit, nil
	}
	name, known := p.spec.Branch, p.refs.Branches
	if p.spec.Tag != "" {
		name, known = p.spec.Tag, p.refs.Tags
	}
	if known[name] == "" {
		return "", fmt.Errorf("%s has no %s; %s", p.spec.Repository, p.spec.Ref(), problem.Suggest(name, slices.Collect(maps.Keys(known))))
	}
	return known[name], nil
}

// fetch writes a commit's files to dir. The commit must be in the history of one of the tips.
func (p *syncPass) fetch(ctx context.Context, commit string, tips []string, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, cloneTimeout)
	defer cancel()
	clone := p.remote.Clone(*p.refs, tips)
	defer clone.Close()
	fits, err := clone.Fits(ctx, commit, maxCommitFiles, maxCommitBytes)
	if err != nil {
		return fmt.Errorf("cloning %s: %w", p.spec.Repository, err)
	}
	if !fits {
		return problem.Errorf("the commit has more than 100,000 files or 512 MiB; keep the templates in a smaller repository")
	}
	return clone.Checkout(ctx, commit, dir)
}
