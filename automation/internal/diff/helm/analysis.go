package helm

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// A chart can put a value anywhere, and in any form. So it is rendered again with the same values, to find what is
// random, and once with every secret scrambled, to find what depends on a secret.

const randomName = "[random]"

// analysed is a rendered object with what is secret and what is random in it.
type analysed struct {
	rendered
	masks object.Masks
	// random holds the fields that differ at each rendering.
	random object.Paths
}

func (a analysed) built() object.Built { return object.Built{Manifest: a.Manifest, Masks: a.masks} }

// id is the same for the versions of one object.
func (a analysed) id() string {
	if a.random["metadata.name"] || a.GetName() == "" {
		return a.origin
	}
	return object.IDOf(a.Manifest)
}

func (r *release) analyse(ctx context.Context, in *inputs, first rendering, j job) []analysed {
	j.IsRepeat = true
	repeated := byOrigin(r.renderer.render(ctx, in.chart, j))
	j.IsRepeat = false
	var twins map[string]*object.Manifest
	if in.twin != nil {
		j.Settings = *in.twin
		j.SkipsSchema = true
		twins = byOrigin(r.renderer.render(ctx, in.chart, j))
	}

	var all []analysed
	for _, o := range first.objects {
		a := analysed{rendered: o, random: object.Paths{}}
		a.masks.MayHoldSecrets = in.twin != nil
		if again := repeated[o.origin]; again != nil && !o.isFromCRDsFolder {
			a.random = differences(o.Manifest, again)
		}
		if in.twin != nil && !o.isFromCRDsFolder {
			a.hideSecrets(twins[o.origin])
		}
		// A random value is mostly a generated password or key.
		for path := range a.random {
			a.masks.Hide(path)
		}
		a.maskName()
		all = append(all, a)
	}
	return all
}

func byOrigin(r rendering) map[string]*object.Manifest {
	objects := map[string]*object.Manifest{}
	for _, o := range r.objects {
		objects[o.origin] = o.Manifest
	}
	return objects
}

func differences(o, other *object.Manifest) object.Paths {
	paths := object.Paths{}
	otherLeaves := object.Flatten(other.Object)
	for path, leaf := range object.Flatten(o.Object) {
		if !reflect.DeepEqual(leaf, otherLeaves[path]) {
			paths[path] = true
		}
	}
	return paths
}

// hideSecrets takes the object as it is with scrambled secrets. If there is none, because the chart then fails or
// leaves it out, any part of it could hold a secret.
func (a *analysed) hideSecrets(twin *object.Manifest) {
	if twin == nil {
		twin = &object.Manifest{Object: map[string]any{"metadata": map[string]any{}, "spec": map[string]any{}, "data": map[string]any{}}}
	}
	a.masks.HideDifferences(a.Manifest, twin)
}

func (a *analysed) maskName() {
	namespace, name := a.GetNamespace(), a.GetName()
	if a.masks.Hidden["metadata.namespace"] {
		namespace = redact.Masked
	}
	switch {
	case a.random["metadata.name"] || name == "":
		name = randomName
	case a.masks.Hidden["metadata.name"]:
		name = redact.Masked
	}
	if masked := change.Name(a.GetKind(), namespace, name); masked != object.NameOf(a.Manifest) {
		a.masks.MaskedName = masked
	}
}

var templateLine = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(:\d+)?`)

// explain returns Helm's error on one line, without the words that depend on a secret.
func (r *release) explain(ctx context.Context, in *inputs, failure error, j job) string {
	words := strings.Fields(failure.Error())
	if in.twin == nil {
		return strings.Join(words, " ")
	}
	j.Settings = *in.twin
	twinFailure := r.renderer.render(ctx, in.chart, j).err
	if twinFailure == nil {
		return strings.TrimSpace(templateLine.FindString(failure.Error()) + " fails because of a value that is a secret")
	}
	harmless := strings.Fields(twinFailure.Error())
	for i, word := range words {
		if !slices.Contains(harmless, word) {
			words[i] = redact.Masked
		}
	}
	return strings.Join(slices.Compact(words), " ")
}

var (
	checksumField = regexp.MustCompile(`(?i)\.annotations\.(.*[./_-])?(checksum|hash)`)
	chartLabel    = regexp.MustCompile(`(^|\.)metadata\.labels\.(helm\.sh/chart|chart|app\.kubernetes\.io/version)$`)
)

// noiseIn says why a changed field is set apart, if it is.
func noiseIn(path string, versions ...analysed) change.Noise {
	switch {
	case checksumField.MatchString(path):
		return change.Checksum
	case slices.ContainsFunc(versions, func(a analysed) bool { return a.random[path] }):
		return change.Random
	case chartLabel.MatchString(path):
		return change.ChartLabel
	default:
		return ""
	}
}
