package predict

import (
	"cmp"
	"context"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/normalize"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/ownership"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// apply is the prediction for one object of the build.
type apply struct {
	// Built is the object as Flux applies it. Its masks include those of the earlier builds.
	object.Built
	// earlier holds the object as each earlier build has it, and baseline as the baseline has it, if it does.
	earlier  []object.Built
	baseline *object.Manifest
	// isAsBefore says that it would have the same manifest without the run.
	isAsBefore bool
	options    live.Options

	// desired is what the dry run sent, and outcome its result.
	desired *object.Manifest
	outcome live.Outcome

	change  change.Object
	differs bool
}

func (p *predictor) applyAll(ctx context.Context) error {
	indexes, alike := ownership.Indexes{}, alikeAppliers{}
	baseline, withoutRun := indexes.Of(p.baseline()), indexes.Of(p.withoutRun())
	for id, b := range p.withoutDuplicates() {
		was := baseline.Last(id)
		if p.Live == nil && alike.isAppliedAlike(was, *b) {
			p.unchanged = append(p.unchanged, b.Manifest)
			continue
		}
		a := &apply{Built: *b}
		for _, build := range p.Earlier {
			for _, earlier := range indexes.Of(build)[id] {
				a.earlier = append(a.earlier, *earlier)
			}
		}
		if same := withoutRun.Last(id); same.Manifest != nil {
			a.isAsBefore = same.Manifest == b.Manifest || reflect.DeepEqual(same.Object, b.Object)
		}
		p.applies = append(p.applies, a)
	}
	await.Each(p.applies, runtime.GOMAXPROCS(0), func(_ int, a *apply) {
		a.prepare(baseline.Last(object.IDOf(a.Manifest)))
		if p.Live == nil {
			a.compareWithBaseline()
		}
	})
	var err error
	if p.Live != nil {
		manifests := make([]*object.Manifest, len(p.applies))
		for i, a := range p.applies {
			manifests[i] = a.Manifest
		}
		p.Live.Prepare(ctx, manifests)
		err = dryRunAll(ctx, p.Live, p.applies)
	}
	p.dropRecreationsForNewSchemas()
	p.noteBlindSpots()
	return err
}

// dropRecreationsForNewSchemas corrects the dry runs that only an old CRD refused. Flux applies a Kustomization's
// CRDs first, so it will not have to force those objects.
func (p *predictor) dropRecreationsForNewSchemas() {
	appliers := map[schema.GroupKind]*object.Manifest{}
	for _, a := range p.applies {
		if a.differs && object.IsCRD(a.Manifest) {
			crd := object.CRDSpecOf(a.Manifest)
			appliers[schema.GroupKind{Group: crd.Group, Kind: crd.Kind}] = a.By
		}
	}
	for _, a := range p.applies {
		if a.outcome.Action == change.Recreate && a.outcome.Refusal != nil && appliers[a.GroupVersionKind().GroupKind()] == a.By {
			a.outcome.Action = change.Update
		}
	}
}

// withoutDuplicates yields the build's objects with their IDs, each with only the first Kustomization that applies it.
func (p *predictor) withoutDuplicates() iter.Seq2[string, *object.Built] {
	return func(yield func(string, *object.Built) bool) {
		appliers := make(map[string]*object.Manifest, len(p.Built.Objects))
		for i := range p.Built.Objects {
			b := &p.Built.Objects[i]
			if object.Has(b.Manifest, object.Excluded) {
				continue
			}
			id := object.IDOf(b.Manifest)
			first, isDuplicate := appliers[id]
			switch {
			case !isDuplicate:
				appliers[id] = b.By
				if !yield(id, b) {
					return
				}
			case !object.Has(b.Manifest, object.OnlyCreated):
				p.warn("%s is applied by both %s and %s, which overwrite each other; the plan shows the first one's version",
					b.DisplayName(), p.nameOfKustomization(first), p.nameOfKustomization(b.By))
			}
		}
	}
}

func (p *predictor) nameOfKustomization(k *object.Manifest) string {
	for _, built := range p.Built.Kustomizations {
		if built.Manifest == k {
			return built.DisplayName()
		}
	}
	return p.masked(k).DisplayName()
}

func (a *apply) prepare(baseline object.Built) {
	a.options = live.OptionsOf(a.By)
	a.Built = live.AsApplied(a.Built)
	for i, was := range a.earlier {
		a.earlier[i] = live.AsApplied(was)
		a.Masks = a.With(a.earlier[i].Masks)
	}
	if baseline.Manifest != nil {
		a.baseline = live.AsApplied(baseline).Manifest
	}
	a.HideOldValues = a.MayHoldSecrets && len(a.earlier) == 0
}

func (a *apply) compare(before, after map[string]any) {
	a.change, a.differs = object.Compare(a.DisplayName(), a.Masks, before, after)
}

// compareWithBaseline predicts the change from the manifests alone.
func (a *apply) compareWithBaseline() {
	switch {
	case a.baseline == nil:
		a.compare(nil, a.Object)
	case !object.Has(a.Manifest, object.OnlyCreated):
		a.compare(live.WithoutIgnoredFields(a.baseline, a.options).Object, live.WithoutIgnoredFields(a.Manifest, a.options).Object)
	}
}

// dryRunAll makes all dry runs, even if one fails, and returns the first error.
func dryRunAll(ctx context.Context, cluster *live.Cluster, applies []*apply) error {
	errs := make([]error, len(applies))
	// Some workers are busy comparing, and the connection limits the requests.
	await.Each(applies, 2*throttle.MaxInFlight, func(n int, a *apply) { errs[n] = a.dryRun(ctx, cluster) })
	return cmp.Or(errs...)
}

func (a *apply) dryRun(ctx context.Context, cluster *live.Cluster) error {
	existing, err := cluster.Get(ctx, a.Manifest)
	if err != nil { // the dry run gets the same error
		existing = nil
	}
	a.desired = live.WithLiveValues(a.Built, existing)
	if err := normalize.UnstructuredList([]*object.Manifest{a.desired}); err != nil {
		return err
	}
	a.outcome, err = cluster.DryRun(ctx, a.desired, a.options)
	if err != nil {
		return err
	}

	switch {
	case a.outcome.Action == change.Create:
		a.compare(nil, a.Object)
	case a.outcome.Refusal != nil, a.outcome.Action == change.Recreate:
		a.compareWithoutDryRun()
	case a.outcome.Action == change.Update:
		a.compare(a.outcome.Before, a.outcome.After)
		a.replaceUnknownFields()
	case !object.SkipsUpdate(a.Manifest, a.outcome.Live):
		a.change = change.Named(change.Update, a.DisplayName())
		a.replaceUnknownFields()
	}
	return nil
}

// compareWithoutDryRun compares an existing object with its earlier manifest or, failing that, compares the fields
// that the manifest sets with the live ones.
func (a *apply) compareWithoutDryRun() {
	if a.baseline != nil || a.outcome.Live == nil {
		a.compareWithBaseline()
	}
	if a.differs || a.outcome.Live == nil || object.SkipsUpdate(a.Manifest, a.outcome.Live) {
		return
	}
	written, liveLeaves := object.Flatten(a.Object), object.Flatten(a.outcome.Live.Object)
	desired := live.WithoutIgnoredFields(a.desired, a.options).Object
	asLive := object.Transform(desired, func(path string, leaf any) any {
		// The API server drops what is empty, or fills it with defaults.
		isDropped := reflect.ValueOf(leaf).IsZero() && liveLeaves[path] == nil
		if written[path] == nil || object.IsEmptyCollection(leaf) || isDropped {
			return leaf
		}
		return liveLeaves[path]
	})
	a.compare(asLive, desired)
}

// replaceUnknownFields corrects a comparison with the live object. An unknown field changes if its stand-in does,
// which for a field that SOPS has encrypted is its ciphertext.
func (a *apply) replaceUnknownFields() {
	if len(a.Unknown) > 0 {
		fields := slices.DeleteFunc(a.change.Fields, func(f change.Field) bool { return a.Unknown.Covers(f.Path) && f.Before != "" })
		for _, was := range a.earlier {
			changed, _ := object.Compare("", a.Masks, live.WithoutIgnoredFields(was.Manifest, a.options).Object, live.WithoutIgnoredFields(a.Manifest, a.options).Object)
			fields = append(fields, slices.DeleteFunc(changed.Fields, func(f change.Field) bool { return !a.Unknown.Covers(f.Path) })...)
		}
		slices.SortStableFunc(fields, func(x, y change.Field) int { return strings.Compare(x.Path, y.Path) })
		a.change.Fields = slices.CompactFunc(fields, func(x, y change.Field) bool { return x.Path == y.Path })
	}
	a.differs = len(a.change.Fields) > 0
}

// noteBlindSpots names the changes that a comparison cannot show.
func (p *predictor) noteBlindSpots() {
	for _, a := range p.applies {
		isBeingSuspended := a.differs && a.baseline != nil && object.Is(a.Manifest, fluxapi.Kustomization) &&
			object.KustomizationSpecOf(a.Manifest).Suspend && !object.KustomizationSpecOf(a.baseline).Suspend
		if isBeingSuspended {
			p.unpredicted("what %s applies and prunes, if it gets the new revision before it is suspended", a.DisplayName())
		}
		existing := a.outcome.Live
		if p.Live == nil && a.differs && a.baseline != nil && (a.options.Force || object.Has(a.Manifest, object.Forced)) {
			p.unpredicted("whether Flux deletes and recreates the changed objects of %s, which it forces", p.nameOfKustomization(a.By))
		}
		if existing == nil || object.SkipsUpdate(a.Manifest, existing) {
			continue
		}
		if len(a.Unknown) > 0 && len(a.earlier) == 0 {
			p.unpredicted("whether the encrypted or unknown values of %s change, since no earlier rollout has it", a.DisplayName())
		}
		if a.outcome.KeepsKubectlFields {
			p.unpredicted("the fields that were set on %s with kubectl, which Flux removes unless its manifest has them", a.DisplayName())
		}
	}
}

// alikeAppliers says, for a pair of Kustomizations, whether they add the same labels and annotations to an object.
type alikeAppliers map[[2]*object.Manifest]bool

// isAppliedAlike reports whether two builds share an object's manifest, and Flux would apply it in the same way for both.
func (alike alikeAppliers) isAppliedAlike(was, now object.Built) bool {
	if was.Manifest != now.Manifest {
		return false
	}
	pair := [2]*object.Manifest{was.By, now.By}
	isAlike, isKnown := alike[pair]
	if !isKnown {
		isAlike = object.RefOf(was.By) == object.RefOf(now.By) &&
			reflect.DeepEqual(object.KustomizationSpecOf(was.By).CommonMetadata, object.KustomizationSpecOf(now.By).CommonMetadata)
		alike[pair] = isAlike
	}
	return isAlike
}
