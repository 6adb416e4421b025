package predict

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// judge turns the problems of the build, the releases and the dry runs into failures and notes.
func (p *predictor) judge(ctx context.Context) error {
	if p.mayLackSomething() {
		helm.CompleteObjects(ctx, p.releases)
	}
	all := p.arrivals()
	p.result.Warnings = append(p.result.Warnings, p.Built.Warnings...)
	p.result.Unchecked = append(p.result.Unchecked, p.Built.Unchecked...)
	for _, follows := range p.Built.Follows {
		p.unpredicted("what is pushed to %s, since the run does not pin that source", follows)
	}
	for _, failure := range p.Built.Failures {
		if failure.Missing.Name != "" && (all.mayCreateAnything || all.names[failure.Missing.String()]) {
			p.warn("%s, unless another part of the change creates it", failure.Text)
			continue
		}
		isOld := slices.ContainsFunc(p.withoutRun().Failures, func(old diff.Failure) bool { return old.Text == failure.Text })
		p.fail(failure.Origin, isOld, failure.Text)
	}
	for _, release := range p.releases {
		p.judgeRelease(release, all)
	}
	for _, a := range p.applies {
		if err := p.judgeDryRun(ctx, a, all); err != nil {
			return err
		}
	}
	if len(p.newKinds) > 0 {
		slices.Sort(p.newKinds)
		p.unchecked("whether the cluster accepts the objects of these kinds, which it does not have yet: %s", strings.Join(slices.Compact(p.newKinds), ", "))
	}
	return nil
}

// mayLackSomething reports whether there is a problem that an object of any release could cure.
func (p *predictor) mayLackSomething() bool {
	return len(p.Built.Failures) > 0 ||
		slices.ContainsFunc(p.releases, func(r helm.Outcome) bool { return r.Problem != nil }) ||
		slices.ContainsFunc(p.applies, func(a *apply) bool { return a.outcome.Refusal != nil && a.outcome.Refusal.Reason != live.NotPermitted })
}

// fail records a failure. One that the run neither causes nor waits for is only a warning.
func (p *predictor) fail(origin object.Origin, isOld bool, text string) {
	switch {
	case origin == object.Unmanaged:
		p.warn("%s (no sync applies this Kustomization, but it reads a sync's source)", text)
	case origin == object.Followed && isOld:
		p.warn("%s (this comes from a source that the run does not pin)", text)
	default:
		p.result.Failures = append(p.result.Failures, text)
	}
}

func (p *predictor) judgeRelease(outcome helm.Outcome, all arrivals) {
	release := outcome.Release
	for _, warning := range outcome.Warnings {
		p.warn("%s %s", release.DisplayName(), warning)
	}
	for _, reason := range outcome.Unpredicted {
		p.unpredicted("%s %s", release.DisplayName(), reason)
	}
	for _, o := range outcome.Changes {
		if o.Kind == "Kustomization" || o.Kind == "HelmRelease" {
			p.unpredicted("what %s applies, since the chart of %s renders it", o, release.DisplayName())
		}
	}
	if outcome.Problem == nil {
		return
	}
	lacksSource := errors.Is(outcome.Problem, object.ErrAbsent) && p.Built.IsComplete && !p.mayGetSource(release, all)
	if outcome.IsCertain && outcome.ReadsCluster && p.asksOperator() {
		p.warn("%s: %v (an operator may still supply other values)", release.DisplayName(), outcome.Problem)
		return
	}
	if !outcome.IsCertain && !lacksSource {
		p.warn("%s is not rendered: %v", release.DisplayName(), outcome.Problem)
		return
	}
	text := fmt.Sprintf("%s%s: %v", release.Place("spec"), release.DisplayName(), outcome.Problem)
	if lacksSource {
		text += "; add it, or correct the reference"
	}
	isOld := slices.ContainsFunc(p.applies, func(a *apply) bool {
		return object.RefOf(a.Manifest) == object.RefOf(release.Manifest) && a.isAsBefore
	})
	p.fail(release.Origin, isOld, text)
}

// mayGetSource reports whether something other than a Kustomization may create the source of a release's chart.
func (p *predictor) mayGetSource(release object.Built, all arrivals) bool {
	return p.asksOperator() || all.names[helm.SourceOf(release.Manifest).String()]
}

// asksOperator reports whether a custom resource changes, such as an ExternalSecret, whose effect is not known.
func (p *predictor) asksOperator() bool {
	return p.HasExtra || slices.ContainsFunc(p.applies, func(a *apply) bool {
		group := a.GroupVersionKind().Group
		return a.differs && !object.IsBuiltIn(group) && !isFlux(group)
	})
}

func (p *predictor) judgeDryRun(ctx context.Context, a *apply, all arrivals) error {
	if p.Live == nil {
		return nil
	}
	refusal, err := p.refusalOfFlux(ctx, a, all)
	if refusal == nil {
		return err
	}
	kind := a.GroupVersionKind()
	message := a.MaskMessage(refusal.Message)
	var problem string
	isCertain := true
	switch refusal.Reason {
	case live.NotPermitted:
		p.unchecked("what the cluster does with the objects of %s, since this account may not make all of their dry runs", p.nameOfKustomization(a.By))
		return nil
	case live.NoVerdict:
		p.unchecked("whether the cluster accepts %s: %s", a.DisplayName(), message)
		return nil
	case live.ServerError:
		if a.isAsBefore { // the change may be what repairs the cluster
			p.unchecked("%s: %s", a.DisplayName(), refusal.Message)
			return nil
		}
		problem = fmt.Sprintf("a check of %s could not run: %s; try again", a.DisplayName(), refusal.Message)
	case live.Overloaded:
		if !a.isAsBefore { // noteAbandoned covers the others
			p.fail(a.Origin, false, fmt.Sprintf("a check of the objects of %s could not run: %s; try again", p.nameOfKustomization(a.By), refusal.Message))
		}
		return nil
	case live.NoNamespace:
		problem = diff.NoNamespace(a.Built)
	case live.UnknownKind:
		if all.served[kind] || all.mayGetSchema(kind.GroupKind()) && !all.schemas[kind.GroupKind()] {
			p.newKinds = append(p.newKinds, kind.Kind)
			return nil
		}
		problem = fmt.Sprintf("the cluster has no kind %s in %s, and the change does not add it; correct the apiVersion and kind of %s, or install its CRD",
			kind.Kind, kind.GroupVersion(), a.DisplayName())
	case live.UnknownNamespace:
		if all.names["Namespace "+a.GetNamespace()] {
			return nil
		}
		isCertain = !all.mayCreateAnything
		problem = fmt.Sprintf("the namespace of %s does not exist, and no manifest creates it; add the Namespace, or correct the name", a.DisplayName())
	case live.Denied:
		isCertain = !all.changesPolicy && !all.mayCreateAnything && len(a.Unknown) == 0
		problem = fmt.Sprintf("the cluster does not admit %s: %s", a.DisplayName(), message)
	case live.Invalid:
		if all.schemas[kind.GroupKind()] || len(a.Unknown) > 0 && a.mayBeRefusedForStandIn(refusal) {
			p.unchecked("whether the cluster accepts %s, since its CRD changes too or some of its values are not known", a.DisplayName())
			return nil
		}
		isCertain = !all.mayGetSchema(kind.GroupKind())
		problem = fmt.Sprintf("the cluster refuses %s: %s%s", a.DisplayName(), message, remedyFor(a, refusal))
	}
	if isCertain {
		p.fail(a.Origin, a.isAsBefore, a.Place(refusal.Field)+problem)
	} else {
		p.warn("%s%s (another part of the change may cure that)", a.Place(refusal.Field), problem)
	}
	return nil
}

// mayBeRefusedForStandIn reports whether a refusal could be about an unknown value, which the dry run had to make up.
// The server numbers the items of a list, so only the path up to the first list is compared.
func (a *apply) mayBeRefusedForStandIn(refusal *live.Refusal) bool {
	parent, _, _ := strings.Cut(strings.TrimPrefix(refusal.Field, "."), "[")
	return parent == "" || a.Unknown.Touches(parent)
}

func remedyFor(a *apply, refusal *live.Refusal) string {
	switch {
	case a.outcome.Action == change.Recreate:
		return "; correct it, because force would make Flux delete the existing object first"
	case strings.Contains(refusal.Message, "immutable"):
		return "; undo the change, rename the object, or let Flux recreate it with force"
	default:
		return "; correct the manifest"
	}
}

// refusalOfFlux returns the refusal that Flux would get. The first dry run was made with this account, which may
// have other permissions, and which a policy may treat differently.
func (p *predictor) refusalOfFlux(ctx context.Context, a *apply, all arrivals) (*live.Refusal, error) {
	own := a.outcome.Refusal
	if own == nil && !a.differs {
		return nil, nil
	}
	account, isTenants := p.Flux.Account(a.By)
	isDenied := own != nil && own.Reason == live.Denied
	if !isDenied && (own != nil || !isTenants) {
		return own, nil
	}
	if all.created[account] {
		p.unchecked("whether Flux may apply the objects of %s, since its service account is new", p.nameOfKustomization(a.By))
		return nil, nil
	}
	options := a.options
	options.As = account
	outcome := live.Outcome{Refusal: &live.Refusal{Reason: live.NotPermitted}}
	if account.Name != "" {
		var err error
		outcome, err = p.Live.DryRun(ctx, a.desired, options)
		if err != nil {
			return nil, err
		}
	}
	if isDenied && outcome.Refusal != nil && outcome.Refusal.Reason == live.NotPermitted {
		return &live.Refusal{Reason: live.NoVerdict, Message: "it is denied to this account, which cannot act as Flux: " + own.Message}, nil
	}
	return outcome.Refusal, nil
}
