package predict

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// A dry run is made against the cluster as it is, and the rollout may itself bring what an object lacks there. So a
// refusal is a failure only if nothing in the same change could cure it.

// arrivals is what the same change brings to the cluster.
type arrivals struct {
	// names holds all objects that Flux or Helm apply.
	names map[string]bool
	// schemas holds the kinds whose CRD is among those, and whether it changes.
	schemas map[schema.GroupKind]bool
	// served holds each version of a kind that those CRDs serve.
	served map[schema.GroupVersionKind]bool
	// mayCreateAnything says that a part of the change is not known, or that it asks an operator for something.
	mayCreateAnything bool
	// startsPrograms says that a workload changes. It may be an operator that installs its own CRDs.
	startsPrograms bool
	// mayUpgradeFlux says that Flux itself may be installed through a part of the change, as with the Flux Operator.
	mayUpgradeFlux bool
	// changesPolicy says that what the cluster admits, or permits Flux to do, may change.
	changesPolicy bool
}

var (
	workloadKinds = []string{"DaemonSet", "Deployment", "Job", "Pod", "StatefulSet"}
	policyKinds   = []string{
		"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount",
		"LimitRange", "Namespace", "PriorityClass", "ResourceQuota", "RuntimeClass", "StorageClass",
		"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	}
)

func isBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

func isFlux(group string) bool { return strings.HasSuffix(group, ".fluxcd.io") }

func (p *predictor) arrivals() arrivals {
	all := arrivals{
		names: map[string]bool{}, schemas: map[schema.GroupKind]bool{}, served: map[schema.GroupVersionKind]bool{},
		mayCreateAnything: !p.Built.IsComplete,
	}
	for _, o := range p.Installs {
		all.add(o, object.IsCRD(o))
	}
	changing := map[string]bool{}
	for _, a := range p.applies {
		// An object that the cluster refuses cannot be what cures its own refusal, or that of its like.
		changing[object.NameOf(a.Manifest)] = a.differs
		all.add(a.Manifest, a.differs && (a.outcome.Refusal == nil || object.IsCRD(a.Manifest)))
	}
	for _, release := range p.releases {
		changes := release.Chart != nil || len(release.Changes) > 0 || changing[object.NameOf(release.Release.Manifest)]
		for _, o := range release.Objects {
			all.add(o, changes)
		}
		if changes && (!release.IsRendered && !release.IsCertain || len(release.Unpredicted) > 0) {
			all.mayCreateAnything = true
		}
	}
	for _, d := range p.result.Deletions {
		all.changesPolicy = all.changesPolicy || slices.Contains(policyKinds, d.Kind) || !isBuiltIn(d.group) && !isFlux(d.group)
	}
	return all
}

func (all *arrivals) add(o *object.Manifest, changes bool) {
	all.names[object.NameOf(o)] = true
	if object.IsCRD(o) {
		crd := object.CRDSpecOf(o)
		kind := schema.GroupKind{Group: crd.Group, Kind: crd.Kind}
		all.schemas[kind] = all.schemas[kind] || changes
		for _, version := range crd.Served {
			all.served[kind.WithVersion(version)] = true
		}
	}
	if !changes {
		return
	}
	group := o.GroupVersionKind().Group
	all.mayCreateAnything = all.mayCreateAnything || !isBuiltIn(group) && !isFlux(group)
	all.startsPrograms = all.startsPrograms || slices.Contains(workloadKinds, o.GetKind())
	all.changesPolicy = all.changesPolicy || slices.Contains(policyKinds, o.GetKind())
	installsSomething := o.GetKind() == "FluxInstance" || object.Is(o, fluxapi.HelmRelease, fluxapi.GitRepository, fluxapi.OCIRepository)
	all.mayUpgradeFlux = all.mayUpgradeFlux || installsSomething && strings.Contains(o.GetName(), "flux")
}

// mayGetSchema reports whether the change may install or upgrade the CRD of a kind.
func (all arrivals) mayGetSchema(kind schema.GroupKind) bool {
	changes, isInBuild := all.schemas[kind]
	switch {
	case isBuiltIn(kind.Group):
		return false
	case isInBuild:
		return changes
	case isFlux(kind.Group):
		return all.mayUpgradeFlux
	default:
		return all.mayCreateAnything || all.startsPrograms
	}
}

// judge turns the problems of the build, the releases and the dry runs into failures and notes.
func (p *predictor) judge(ctx context.Context) error {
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
		isOld := slices.ContainsFunc(p.baseline().Failures, func(old diff.Failure) bool { return old.Text == failure.Text })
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
		return object.RefOf(a.Manifest) == object.RefOf(release.Manifest) && a.isAsBefore()
	})
	p.fail(release.Origin, isOld, text)
}

// mayGetSource reports whether something other than a Kustomization may create the source of a release's chart.
func (p *predictor) mayGetSource(release object.Built, all arrivals) bool {
	return p.asksOperator() || all.names[helm.SourceOf(release.Manifest).String()]
}

// asksOperator reports whether a custom resource changes, such as an ExternalSecret, whose effect is not known.
func (p *predictor) asksOperator() bool {
	return slices.ContainsFunc(p.applies, func(a *apply) bool {
		group := a.GroupVersionKind().Group
		return a.differs && !isBuiltIn(group) && !isFlux(group)
	})
}

func (p *predictor) judgeDryRun(ctx context.Context, a *apply, all arrivals) error {
	if p.Live == nil {
		return nil
	}
	refusal, err := p.refusalOfFlux(ctx, a)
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
		problem = fmt.Sprintf("a check of %s could not run: %s; try again", a.DisplayName(), refusal.Message)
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
		p.fail(a.Origin, a.isAsBefore(), a.Place(refusal.Field)+problem)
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

// isNew reports whether the change creates an object. A first install of Flux creates all of its own.
func (p *predictor) isNew(ref object.Ref) bool {
	isInstalled := slices.ContainsFunc(p.Installs, func(o *object.Manifest) bool { return object.RefOf(o) == ref })
	return isInstalled && len(p.Earlier) == 0 || slices.ContainsFunc(p.applies, func(a *apply) bool {
		return a.outcome.Action == change.Create && object.RefOf(a.Manifest) == ref
	})
}

// refusalOfFlux returns the refusal that Flux would get. The first dry run was made with this account, which may
// have other permissions, and which a policy may treat differently.
func (p *predictor) refusalOfFlux(ctx context.Context, a *apply) (*live.Refusal, error) {
	own := a.outcome.Refusal
	account, isTenants := p.Flux.Account(a.By)
	isDenied := own != nil && own.Reason == live.Denied
	if !isDenied && (own != nil || !isTenants || !a.differs) {
		return own, nil
	}
	if p.isNew(account) {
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
