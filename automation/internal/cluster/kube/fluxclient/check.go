package fluxclient

import (
	"context"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/applied"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// HealthCheck returns a check of the controllers and, for each sync, of its values, its source, and its
// Kustomizations with everything that is nested in them. The check is not safe for concurrent use.
func (c Client) HealthCheck(want health.Want) health.Check { return c.newObserver(want).checkHealth }

func (o *observer) checkHealth(ctx context.Context) health.Report {
	report := o.checkPass(ctx)
	// A pass may read an object just before a Kustomization changes it, and the Kustomization just afterwards. After a
	// write that is likely enough to need a second pass.
	if report.Verdict == health.Healthy && o.want.AllowWrites {
		return o.checkPass(ctx)
	}
	return report
}

func (o *observer) checkPass(ctx context.Context) health.Report {
	p := o.newPass(ctx)
	report := health.Report{Verdict: health.Healthy, Revisions: map[string]string{}}
	worst := p.checkControllers()
	for _, name := range slices.Sorted(maps.Keys(o.want.Syncs)) {
		sync := o.want.Syncs[name]
		if source := p.getFlux(sourceOf(sync)); source != nil && source.Status.Artifact.Revision != "" {
			report.Revisions[name] = health.HashOf(source.Status.Artifact.Revision)
		}
		hold := p.checkHold(sync)
		isHeld := hold != nil && !o.want.IgnoreHold
		if isHeld {
			report.Held = append(report.Held, name)
		}
		if !sync.Awaited() {
			continue
		}
		if isHeld {
			worst = worse(hold, worst) // the hold comes first, so that it wins a tie
		} else {
			worst = worse(worst, p.checkSync(name, sync))
		}
	}

	worst = p.settleRefusals(worst)
	worst = p.awaitPendingInputs(worst)
	if p.err != nil {
		return health.Report{Verdict: health.Unknown, Message: "cannot read the cluster: " + p.err.Error()}
	}
	report.Drifted = p.drifted
	applied.Reader{API: p.client.api, Snapshot: p.snapshot, Want: o.want}.Describe(ctx, &report)
	if worst == nil {
		return report
	}
	report.Verdict = health.Progressing
	if worst.final {
		report.Verdict = health.Unhealthy
	}
	report.Message = worst.message()
	report.Summary = worst.summary()
	report.Detail = worst.detail
	return report
}

// checkSync checks a sync's values and source and, if those are healthy, its Kustomizations.
func (p *pass) checkSync(name string, sync gitops.Sync) *finding {
	values := p.checkValues(name, sync)
	source := p.checkSource(sourceOf(sync), p.want.Revisions[name])
	if values != nil || source != nil {
		p.isAboutToApply = true
		return worse(values, source)
	}
	var worst *finding
	for _, key := range slices.Sorted(maps.Keys(sync.Kustomizations)) {
		if k := sync.Kustomizations[key]; !k.Suspend {
			worst = worse(worst, p.checkApplier(kustomizationOf(sync, k)))
		}
	}
	return worst
}

// awaitPendingInputs keeps the failure of a nested Flux object from being final while a Kustomization or a source is still
// on its way to the new revision, since that may bring the object's values or change its source.
func (p *pass) awaitPendingInputs(worst *finding) *finding {
	isPending := p.hasPendingInputs || p.isAboutToApply
	if p.hadPendingInputs && !isPending {
		p.finishedApplies++
	}
	p.hadPendingInputs = isPending
	if !isPending || worst == nil || !slices.ContainsFunc(worst.path[1:], func(r ref) bool { return r.isApplier() || r.isSource() }) {
		return worst
	}
	provisional := *worst
	provisional.final = false
	return &provisional
}

// drift returns the finding for an object that fluxfleet wrote and that is no longer as written. Only another
// write restores it, so the finding is final.
func (p *pass) drift(r ref, problem string) *finding {
	p.drifted = true
	return finalFinding(r, problem)
}
