package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	listTimeout  = time.Minute
	cloneTimeout = 10 * time.Minute

	mostEntries   = 100_000
	largestCommit = 512 << 20
)

// checkout is what a commit holds. It is kept so that a poll clones nothing, even for a commit with mistakes.
type checkout struct {
	templates []*armtemplate.Template
	warnings  problem.List
	err       error
	// searched are the tips whose history was searched for it in vain.
	searched []string
}

func (p *pass) signIn(ctx context.Context) (err error) {
	r := gitsource.Remote{URL: p.spec.Repository, Username: p.spec.GitUsername}
	var errs [5]error
	r.Password, errs[0] = p.secret(ctx, p.spec.GitPassword)
	r.SSHKey, errs[1] = p.secret(ctx, p.spec.GitSSHKey)
	r.KnownHosts, errs[2] = p.secrets.read(ctx, p.spec.GitKnownHosts)
	r.CA, errs[3] = p.secrets.read(ctx, p.spec.GitCA)
	if p.spec.UsesIdentityForGit() {
		r.Bearer, errs[4] = p.azure.Token(ctx, arm.DevOpsScope)
		p.seen = append(p.seen, r.Bearer)
	}
	p.remote = r
	return errors.Join(errs[:]...)
}

// list asks the host once a pass.
func (p *pass) list(ctx context.Context) error {
	if p.refs != nil {
		return nil
	}
	if err := p.signIn(ctx); err != nil {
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
		err = fmt.Errorf("%w; add the agent's identity to the Azure DevOps organisation, with the right to read the repository", err)
	case errors.Is(err, gitsource.ErrDenied):
		err = fmt.Errorf("%w; check --git-password or --git-ssh-key", err)
	}
	return fmt.Errorf("reading %s: %w", p.spec.Repository, err)
}

// tip returns the commit that the settings name.
func (p *pass) tip(ctx context.Context) (string, error) {
	if err := p.list(ctx); err != nil || p.spec.Commit != "" {
		return p.spec.Commit, err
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

// deployments returns what a commit deploys with today's parameters. A mistake in it matches
// problem.ErrInvalid.
func (p *pass) deployments(ctx context.Context, commit string) (_ []deployment, warnings problem.List, err error) {
	c := p.checkouts[commit]
	if c == nil || c.searched != nil {
		if c, err = p.checkOut(ctx, commit, c); err != nil {
			return nil, nil, err
		}
		p.checkouts[commit] = c
	}
	if c.err != nil {
		return nil, nil, c.err
	}
	if p.given == nil {
		if p.given, err = parameters(p.spec.Files, func(s agentspec.Secret) (string, error) { return p.secret(ctx, s) }); err != nil {
			return nil, nil, err
		}
	}
	bound, err := armtemplate.Bind(c.templates, p.given)
	deployments := traced(bound)
	if err == nil && isCurrent(p.State, commit) {
		p.hasReadCurrent = true
		for _, d := range deployments {
			p.currentPlaces = p.currentPlaces.With(d.trace.Places)
		}
	}
	warnings = slices.Clone(c.warnings)
	for _, d := range deployments {
		warnings, p.seen = append(warnings, d.Warnings...), append(p.seen, d.Secrets()...)
	}
	if err == nil {
		err = deployable(p.spec.Target, deployments)
	}
	return deployments, warnings, err
}

func deployable(target agentspec.Target, deployments []deployment) error {
	var problems problem.List
	for _, d := range deployments {
		problems = append(problems, d.Missing...)
		problems = append(problems, d.secretsInNames()...)
		if d.Subscription && target.Location == "" {
			problems = append(problems, problem.Problem{File: d.Source, Message: "its scope is the subscription, which needs a region; give the agent --location"})
		} else if !d.Subscription && target.ResourceGroup == "" {
			problems = append(problems, problem.Problem{File: d.Source, Message: "its scope is a resource group; give the agent --resource-group"})
		}
	}
	return problems.Err()
}

// checkOut fails only where another try could help.
func (p *pass) checkOut(ctx context.Context, commit string, earlier *checkout) (*checkout, error) {
	tip, err := p.tip(ctx)
	if err != nil {
		return nil, err
	}
	// A commit that a later environment takes must be on its own branch. Any other may be anywhere.
	tips := []string{tip}
	if commit == p.spec.Commit || p.Current != nil && commit == p.Current.Commit && commit != tip {
		tips = slices.Concat(slices.Sorted(maps.Values(p.refs.Branches)), slices.Sorted(maps.Values(p.refs.Tags)))
	}
	if earlier != nil && slices.Equal(earlier.searched, tips) {
		return earlier, nil
	}
	defer debug.FreeOSMemory() // a clone needs many times what an idle agent does
	dir, err := scratch.Dir("checkout")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	c := new(checkout)
	if c.err = p.fetch(ctx, commit, tips, dir); errors.Is(c.err, gitsource.ErrNoCommit) {
		where := "any branch or tag"
		if len(tips) == 1 && p.spec.Commit == "" {
			where = "the " + p.spec.Ref()
		}
		return &checkout{err: problem.Errorf("the commit %s is not on %s; push it there", commit, where), searched: append([]string{}, tips...)}, nil
	} else if c.err == nil {
		c.templates, c.warnings, c.err = armtemplate.Load(ctx, dir, p.spec.Path, p.spec.Options)
	}
	// A module that could not be downloaded is no mistake of the commit's.
	if c.err != nil && (!errors.Is(c.err, problem.ErrInvalid) || strings.Contains(c.err.Error(), "BCP192")) {
		return nil, errors.New(c.err.Error())
	}
	return c, nil
}

func (p *pass) fetch(ctx context.Context, commit string, tips []string, dir string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cloneTimeout)
	defer cancel()
	var clone *gitsource.Clone
	switch {
	case len(tips) == 0:
		return gitsource.ErrNoCommit
	case slices.Contains(tips, commit):
		clone, err = p.remote.CloneTip(ctx, commit)
	default:
		clone, err = p.remote.Clone(ctx, tips)
	}
	if err != nil {
		return fmt.Errorf("cloning %s: %w", p.spec.Repository, err)
	}
	defer clone.Close()
	if fits, err := clone.Fits(commit, mostEntries, largestCommit); err != nil {
		return err
	} else if !fits {
		return problem.Errorf("the commit has more than 100,000 files or 512 MiB; keep the templates in a smaller repository")
	}
	return clone.Checkout(commit, dir)
}
