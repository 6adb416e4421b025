package predict

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// CompareOwn compares objects that fluxfleet's stacks write with the live ones. It also says which it cannot read.
func CompareOwn(ctx context.Context, cluster *live.Cluster, objects []*object.Manifest) (changes []change.Object, unchecked []string, err error) {
	var applies []*apply
	for _, o := range objects {
		a := &apply{Built: object.Built{Manifest: o}}
		for path, leaf := range object.Flatten(o.Object) {
			if text, _ := leaf.(string); strings.Contains(text, change.Unknown) {
				a.MarkUnknown(path)
			}
		}
		a.Built = live.AsApplied(a.Built)
		a.options.Manager = cmp.Or(o.GetAnnotations()["pulumi.com/patchFieldManager"], fluxapi.FluxFieldManager)
		applies = append(applies, a)
	}
	if err := dryRunAll(ctx, cluster, applies); err != nil {
		return nil, nil, err
	}
	for _, a := range applies {
		refusal := a.outcome.Refusal
		switch {
		case refusal == nil || a.outcome.Action == change.Create:
		case refusal.Reason == live.Overloaded:
			return nil, nil, errors.New(refusal.Message)
		case a.outcome.Live == nil:
			unchecked = append(unchecked, a.DisplayName()+", which this account cannot read")
			a.differs = false
		case refusal.Reason == live.NotPermitted:
		default:
			a.change.Reason = "the cluster refuses the change: " + a.MaskMessage(refusal.Message)
			a.differs = true
		}
		if a.differs {
			changes = append(changes, a.change)
		}
	}
	return changes, unchecked, nil
}
