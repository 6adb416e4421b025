package agent

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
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
