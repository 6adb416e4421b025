package helm

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// A chart can put a value anywhere, and in any form. So it is rendered again with the same values, to find what is
// random, and once with every secret scrambled, to find what depends on a secret.

const randomName = "[random]"

// analysed is a rendered object with what is secret and what is random in it.
type analysed struct {
	render.Object
	masks object.Masks
	// random holds the fields that differ at each rendering, each with those of its words that do not.
	random map[string]string
}

func (a analysed) built() object.Built { return object.Built{Manifest: a.Manifest, Masks: a.masks} }

// id is the same for the versions of one object.
func (a analysed) id() string {
	if a.isRandom("metadata.name") || a.GetName() == "" || a.IsHook() {
		return a.Origin
	}
	return object.IDOf(a.Manifest)
}

func (a analysed) isRandom(path string) bool {
	_, isRandom := a.random[path]
	return isRandom
}

func (r *release) analyse(ctx context.Context, in *inputs, first render.Result, j render.Job) []analysed {
	j.IsRepeat = true
	repeated := byOrigin(r.renderer.engine.Render(ctx, in.chart, j))
	j.IsRepeat = false
	var twins map[string]*object.Manifest
	if in.twin != nil {
		twins = byOrigin(r.renderTwin(ctx, in, j))
	}

	var all []analysed
	for _, o := range first.Objects {
		a := analysed{Object: o}
		a.masks.MayHoldSecrets = in.twin != nil
		if again := repeated[o.Origin]; again != nil && !o.IsFromCRDsFolder {
			a.random = randomFields(o.Manifest, again)
		}
		if in.twin != nil && !o.IsFromCRDsFolder {
			a.hideSecrets(twins[o.Origin])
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

// maxChoices limits how many values renderTwin tries to leave as they are.
const maxChoices = 12

// renderTwin renders a chart with its secrets scrambled. A Secret may also hold a setting such as a mode, for which
// the chart accepts only a few words of its own. Those that it insists on are left as they are.
func (r *release) renderTwin(ctx context.Context, in *inputs, j render.Job) render.Result {
	j.Settings = *in.twin
	j.SkipsSchema = true
	real := object.Flatten(in.real.Values)
	renderKeeping := func(kept []string) render.Result {
		j.Settings.Values = object.Transform(in.twin.Values, func(path string, leaf any) any {
			if slices.Contains(kept, path) {
				return real[path]
			}
			return leaf
		})
		return r.renderer.engine.Render(ctx, in.chart, j)
	}
	twin := renderKeeping(nil)
	if twin.Err == nil {
		return twin
	}

	var choices []string
	for path, scrambled := range object.Flatten(in.twin.Values) {
		if text, isText := real[path].(string); isText && text != scrambled && strings.Contains(in.chartText(), text) {
			choices = append(choices, path)
		}
	}
	slices.Sort(choices)
	if len(choices) <= maxChoices {
		twin = renderKeeping(choices)
	}
	if twin.Err != nil {
		r.unpredicted("is masked as a whole, since its chart does not show where it puts the secrets in its values")
		return render.Result{}
	}
	for _, path := range slices.Clone(choices) {
		fewer := slices.DeleteFunc(slices.Clone(choices), func(other string) bool { return other == path })
		if attempt := renderKeeping(fewer); attempt.Err == nil {
			choices, twin = fewer, attempt
		}
	}
	return twin
}

func randomFields(o, again *object.Manifest) map[string]string {
	random := map[string]string{}
	leaves, otherLeaves := object.Flatten(o.Object), object.Flatten(again.Object)
	for path := range differences(o, again) {
		repeated := map[string]bool{}
		for word := range strings.FieldsSeq(fmt.Sprint(otherLeaves[path])) {
			repeated[word] = true
		}
		random[path] = strings.Join(slices.DeleteFunc(strings.Fields(fmt.Sprint(leaves[path])), func(word string) bool { return !repeated[word] }), " ")
	}
	return random
}

func byOrigin(r render.Result) map[string]*object.Manifest {
	objects := map[string]*object.Manifest{}
	for _, o := range r.Objects {
		objects[o.Origin] = o.Manifest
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
	case a.isRandom("metadata.name") || name == "":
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
func (r *release) explain(ctx context.Context, in *inputs, failure error, j render.Job) string {
	words := strings.Fields(failure.Error())
	if in.twin == nil {
		return strings.Join(words, " ")
	}
	j.Settings = *in.twin
	twinFailure := r.renderer.engine.Render(ctx, in.chart, j).Err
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
	digest        = regexp.MustCompile(`^(\w+:)?([0-9a-f]{8,}|[\w+/=-]{32,})$`)
	chartLabel    = regexp.MustCompile(`(^|\.)metadata\.labels\.(helm\.sh/chart|chart|app\.kubernetes\.io/version)$`)
)

// markNoise sets apart the changed fields of an object that a reviewer need not read.
func markNoise(fields []change.Field, before, after analysed) {
	leaves := object.Flatten(after.Manifest.Object)
	for i, field := range fields {
		text, _ := leaves[field.Path].(string)
		// A text with a random part may also have been edited. Nothing is known of that in a stored release.
		isOnlyRandom := after.isRandom(field.Path) && (before.random == nil || before.isRandom(field.Path) && before.random[field.Path] == after.random[field.Path])
		switch {
		case checksumField.MatchString(field.Path) && digest.MatchString(text):
			fields[i].Noise = change.Checksum
		case isOnlyRandom:
			fields[i].Noise = change.Random
		case chartLabel.MatchString(field.Path):
			fields[i].Noise = change.ChartLabel
		}
	}
}
