package helm

import (
	"context"
	"reflect"

	"github.com/fluxcd/pkg/chartutil"
	godigest "github.com/opencontainers/go-digest"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// helm-controller renders a release only when its chart, its values or its post-renderers differ from those that it
// has installed. Otherwise no object of the release changes and no template can fail, so a plan need not render it either.

// isUnchanged reports whether both builds give Helm the same.
func (r *release) isUnchanged() bool {
	return r.before != nil && !r.before.spec.Suspend && !r.hasMovedOn() && r.before.chart.Digest == r.after.chart.Digest &&
		reflect.DeepEqual(r.before.real, r.after.real) && targetOf(r.before) == targetOf(r.after)
}

// isSettled reports whether a release is unchanged, and the cluster shows that Helm has installed exactly that.
func (r *release) isSettled() bool {
	if r.live == nil || len(r.after.gaps) > 0 || !r.isUnchanged() {
		return false
	}
	if !reflect.DeepEqual(r.before.release.Object, r.after.release.Object) { // an annotation can force an upgrade
		return false
	}
	status := statusOf(r.live).Status
	if !object.IsReady(r.live) || len(status.History) == 0 {
		return false
	}
	latest := status.History[0]
	return latest.Status == "deployed" && latest.ChartVersion == r.after.chart.Version &&
		targetOf(r.after) == target{latest.Name, latest.Namespace, status.StorageNamespace, latest.ChartName} &&
		reflect.DeepEqual(settingsOf(r.live, r.after.real.Values), r.after.real) &&
		chartutil.VerifyValues(godigest.Digest(latest.ConfigDigest), r.after.real.Values)
}

// CompleteObjects renders the releases that Upgrades did not have to, and adds their objects to their outcomes. It is
// for a caller who must know whether any release has some object.
func CompleteObjects(ctx context.Context, outcomes []Outcome) {
	await.Each(outcomes, maxConcurrentReleases, func(n int, outcome Outcome) {
		if r := outcome.unrendered; r != nil {
			rendered, _ := r.renderInputs(ctx, r.after)
			outcomes[n].Objects = append(outcome.Objects, render.ManifestsOf(rendered.Objects)...)
			outcomes[n].unrendered = nil
		}
	})
}
