package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
)

// release is the prediction for one HelmRelease on one cluster.
type release struct {
	renderer              *Renderer
	beforeSide, afterSide Side
	capabilities          render.Capabilities
	knowsAllAPIs          bool

	// before and after are nil if that side lacks the release, or its chart or values could not be read.
	before, after *inputs
	// live is the HelmRelease in the cluster, if it could be read.
	live        *object.Manifest
	isInstalled bool
	// newCRDs are those of its CRDs that the cluster lacks.
	newCRDs []*object.Manifest

	outcome Outcome
}

// version is a release as it is before or after the change.
type version struct {
	target  target
	objects []analysed
}

// target identifies a release to Helm. helm-controller uninstalls a release whose target changes.
type target struct{ name, namespace, storageNamespace, chart string }

func (c Comparison) newRelease(built object.Built) *release {
	before := c.Before
	before.isEarlier = true
	return &release{
		renderer: c.Renderer, beforeSide: before, afterSide: c.After, capabilities: c.Capabilities, knowsAllAPIs: c.KnowsAllAPIs,
		outcome: Outcome{Release: built},
	}
}

func (r *release) readBaseline(ctx context.Context) error {
	ref := object.RefOf(r.outcome.Release.Manifest)
	live, err := r.afterSide.Sources.Finder.FindLive(ctx, ref)
	if err != nil && !source.IsExpected(err) {
		return err
	}
	r.live = live
	earlier, wasBuilt := r.beforeSide.Releases[ref.String()]
	if err == nil {
		hasHistory := len(statusOf(live).Status.History) > 0
		r.isInstalled = hasHistory || wasBuilt && !object.Spec[releaseSpec](live).Suspend
	} else {
		r.isInstalled = wasBuilt && errors.Is(err, object.ErrUnreadable)
	}
	if !wasBuilt || !r.isInstalled {
		return nil
	}
	r.before, err = r.beforeSide.inputs(ctx, r.renderer.charts, earlier)
	if source.IsExpected(err) {
		return nil
	}
	return err
}

// prepare reads the charts and the values of both sides.
func (r *release) prepare(ctx context.Context) error {
	built := r.outcome.Release
	if err := r.readBaseline(ctx); err != nil {
		return err
	}
	spec := object.Spec[releaseSpec](built.Manifest)
	switch {
	case spec.Suspend:
		r.outcome.IsRendered = true
		return nil
	case spec.KubeConfig != nil:
		r.outcome.IsRendered = true
		r.unpredicted("installs its chart on another cluster")
		return nil
	}
	if r.live != nil && object.IsSuspendedByHand(built.Manifest, r.live) {
		r.outcome.Warnings = append(r.outcome.Warnings, "was suspended by hand, so its changes are applied only once it is resumed")
	}
	if spec.Install.CreateNamespace && spec.TargetNamespace != "" {
		namespace := &object.Manifest{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
		namespace.SetName(spec.TargetNamespace)
		r.outcome.Objects = append(r.outcome.Objects, namespace)
	}

	var err error
	r.after, err = r.afterSide.inputs(ctx, r.renderer.charts, built)
	if source.IsExpected(err) {
		r.outcome.Problem = err
		_, r.outcome.IsCertain = errors.AsType[source.Defect](err)
		return nil
	}
	if err != nil {
		return err
	}
	r.outcome.ReadsCluster = r.after.readsCluster
	r.keepUnversionedChart()
	if r.isSettled() {
		r.outcome.IsRendered = true
		r.outcome.unrendered = r
		return nil
	}

	first, _ := r.renderInputs(ctx, r.after)
	r.newCRDs = slices.DeleteFunc(render.ManifestsOf(first.Objects), func(o *object.Manifest) bool {
		if !object.IsCRD(o) {
			return true
		}
		crd := object.CRDSpecOf(o)
		return !slices.ContainsFunc(crd.Served, func(version string) bool { return !r.capabilities.APIs[crd.Group+"/"+version+"/"+crd.Kind] })
	})
	return nil
}

// keepUnversionedChart handles a chart in Git whose files change while its version does not.
func (r *release) keepUnversionedChart() {
	if r.before == nil || r.after.chart.KeptWhile == "" || r.after.chart.KeptWhile != r.before.chart.KeptWhile {
		return
	}
	if r.after.chart.Digest != r.before.chart.Digest {
		r.outcome.Warnings = append(r.outcome.Warnings, "will not get the changes to its chart's files, because the chart's version is still "+
			r.after.chart.Version+"; raise the version, or set reconcileStrategy: Revision")
		r.after.chart = r.before.chart
	}
}

func (r *release) unpredicted(reason string) {
	if !slices.Contains(r.outcome.Unpredicted, reason) {
		r.outcome.Unpredicted = append(r.outcome.Unpredicted, reason)
	}
}

// renderInputs renders one side, and returns the job that did it.
func (r *release) renderInputs(ctx context.Context, in *inputs) (render.Result, render.Job) {
	j := render.Job{Settings: in.real, Capabilities: r.capabilities, IsUpgrade: r.isInstalled, SkipsSchema: r.action(in).DisableSchemaValidation}
	j.Revision = 1
	if r.live != nil && len(statusOf(r.live).Status.History) > 0 {
		j.Revision = statusOf(r.live).Status.History[0].Version
	}
	if r.isInstalled && in == r.after {
		j.Revision++
	}
	result := r.renderer.engine.Render(ctx, in.chart, j)
	// Many charts refuse an upgrade for which they cannot look up the passwords that they generated.
	if result.Err != nil && result.UsesLookup && j.IsUpgrade {
		j.IsUpgrade = false
		result = r.renderer.engine.Render(ctx, in.chart, j)
		result.UsesLookup = true
	}
	return result, j
}

func (r *release) action(in *inputs) actionSpec {
	if r.isInstalled {
		return in.spec.Upgrade
	}
	return in.spec.Install
}

func (r *release) predict(ctx context.Context) {
	if r.after == nil || r.outcome.unrendered != nil {
		return
	}
	now, j := r.renderInputs(ctx, r.after)
	gaps := slices.Clone(r.after.gaps)
	if now.UsesLookup {
		gaps = append(gaps, "its chart looks up objects in the cluster")
	}
	isUnchanged := r.isUnchanged()
	if !isUnchanged {
		r.noteChart()
	}
	if now.Err != nil {
		r.fail(ctx, now, j, gaps)
		return
	}
	r.outcome.IsRendered = true
	r.outcome.Objects = append(r.outcome.Objects, render.ManifestsOf(now.Objects)...)
	// Values that cannot be read may change although nothing that can be read does.
	if len(r.after.gaps) > 0 || len(gaps) > 0 && !isUnchanged {
		r.unpredicted("may render differently, since " + strings.Join(gaps, ", and "))
	}
	if isUnchanged {
		return
	}
	if now.HasUncheckedSchema {
		r.unpredicted("has a values schema that refers to other documents, and so is not checked")
	}

	baseline := &version{}
	if r.isInstalled {
		baseline = r.baseline(ctx, len(gaps) == 0)
	}
	if baseline == nil {
		r.unpredicted("has no earlier rendering to compare with")
		return
	}
	r.compare(baseline, r.versionOf(ctx, r.after, now, j))
}

func (r *release) fail(ctx context.Context, failed render.Result, j render.Job, gaps []string) {
	if limit, isLimit := errors.AsType[render.LimitError](failed.Err); isLimit {
		r.outcome.Problem = source.Unreadable(limit)
		return
	}
	if failed.NeedsCapabilities && (r.capabilities.KubeVersion == "" || !r.knowsAllAPIs) {
		gaps = append(gaps, "the cluster's version and APIs are not all known")
	}
	message := r.explain(ctx, r.after, failed.Err, j)
	if len(gaps) == 0 {
		r.outcome.Problem = source.Defectf("Helm refuses it: %s; correct the values, or the chart", message)
		r.outcome.IsCertain = true
		return
	}
	r.outcome.Warnings = append(r.outcome.Warnings, "does not render ("+message+"), but may in the cluster, since "+strings.Join(gaps, ", and "))
}

// noteChart records the chart's move, which is known even if the release does not render.
func (r *release) noteChart() {
	move := change.Version{Name: r.after.chart.Name, To: r.after.chart.Version}
	switch {
	case r.before != nil && !r.hasMovedOn():
		move.From = r.before.chart.Version
	case r.live != nil && len(statusOf(r.live).Status.History) > 0:
		move.From = statusOf(r.live).Status.History[0].ChartVersion
	case r.isInstalled:
		move.From = change.Unknown
	}
	if move.From != move.To {
		r.outcome.Chart = &move
	}
}

func (r *release) versionOf(ctx context.Context, in *inputs, first render.Result, j render.Job) *version {
	return &version{target: targetOf(in), objects: r.analyse(ctx, in, first, j)}
}

func targetOf(in *inputs) target {
	return target{in.real.Name, in.real.Namespace, cmp.Or(in.spec.StorageNamespace, in.release.GetNamespace()), in.chart.Name}
}
