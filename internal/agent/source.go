package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	listTimeout  = time.Minute
	cloneTimeout = 10 * time.Minute

	maxCommitFiles = 100_000
	maxCommitBytes = 512 << 20
)

// checkout is the result of loading a commit. It is cached so that a poll clones nothing, even when the commit
// is invalid.
type checkout struct {
	templates []*armtemplate.Template
	warnings  problem.List
	err       error
	// searchedTips is non-nil if the commit was not found. It lists the tips whose history was searched.
	searchedTips []string
}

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

// loadDeployments returns a commit's deployments, with the agent's current parameters. An error in the commit
// itself matches problem.ErrInvalid.
func (p *syncPass) loadDeployments(ctx context.Context, commit string) (_ []deployment, warnings problem.List, err error) {
	c := p.checkouts[commit]
	if c == nil || c.searchedTips != nil {
		c, err = p.checkOut(ctx, commit, c)
		if err != nil {
			return nil, nil, err
		}
		p.checkouts[commit] = c
	}
	if c.err != nil {
		return nil, nil, c.err
	}
	if p.overrides == nil {
		p.overrides, err = parameterOverrides(p.spec.Files, func(s config.Secret) (string, error) { return p.readSecret(ctx, s) })
		if err != nil {
			return nil, nil, err
		}
	}
	bound, err := armtemplate.Bind(c.templates, p.overrides)
	if err != nil {
		return nil, nil, err
	}
	deployments := traceSecrets(bound)
	if isCurrent(p.State, commit) {
		p.hasLoadedCurrent = true
		for _, d := range deployments {
			p.currentPlaces = p.currentPlaces.With(d.trace.Places)
		}
	}
	warnings = slices.Clone(c.warnings)
	for _, d := range deployments {
		warnings = append(warnings, d.Warnings...)
		p.secretValues = append(p.secretValues, d.Secrets()...)
	}
	return deployments, warnings, checkDeployable(p.spec.Target, deployments)
}

func checkDeployable(target config.Target, deployments []deployment) error {
	var problems problem.List
	for _, d := range deployments {
		problems = append(problems, d.Missing...)
		problems = append(problems, d.secretsInNames()...)
		if d.Subscription && target.Location == "" {
			problems = append(problems, problem.Problem{File: d.Source, Message: "the template's scope is the subscription, which needs a region; start the agent with --location"})
		} else if !d.Subscription && target.ResourceGroup == "" {
			problems = append(problems, problem.Problem{File: d.Source, Message: "the template's scope is a resource group; start the agent with --resource-group"})
		}
	}
	return problems.Err()
}

// checkOut clones a commit and loads its templates. It returns an error only if a retry could succeed. An error
// in the commit itself is stored in the checkout.
func (p *syncPass) checkOut(ctx context.Context, commit string, cached *checkout) (*checkout, error) {
	tip, err := p.resolveRef(ctx)
	if err != nil {
		return nil, err
	}
	// A promoted commit must be on the branch that this agent follows. A commit given with --commit, or one
	// that is already deployed, may be on any branch or tag.
	tips := []string{tip}
	isPinned := commit == p.spec.Commit
	if isPinned || (isCurrent(p.State, commit) && commit != tip) {
		tips = p.refs.Tips(p.spec.Branch)
	}
	if cached != nil && slices.Equal(cached.searchedTips, tips) {
		return cached, nil
	}
	defer debug.FreeOSMemory() // a clone needs many times the memory of an idle agent
	dir, err := scratch.Dir("checkout")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	c := new(checkout)
	c.err = p.fetch(ctx, commit, tips, dir)
	if errors.Is(c.err, gitsource.ErrNoCommit) {
		where := "any branch or tag"
		if len(tips) == 1 && p.spec.Commit == "" {
			where = "the " + p.spec.Ref()
		}
		c.err = problem.Errorf("the commit %s is not on %s; push it there", commit, where)
		c.searchedTips = append([]string{}, tips...)
		return c, nil
	}
	if c.err == nil {
		c.templates, c.warnings, c.err = armtemplate.Load(ctx, dir, p.spec.Path, p.spec.Options)
	}
	if errors.Is(c.err, armtemplate.ErrModuleDownload) {
		// The commit is not at fault. Keep only the text, so that the error no longer matches problem.ErrInvalid.
		return nil, errors.New(c.err.Error())
	}
	if c.err != nil && !errors.Is(c.err, problem.ErrInvalid) {
		return nil, c.err
	}
	return c, nil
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
