package helm

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// twinOf returns the text of a ConfigMap's or a Secret's key with its secrets scrambled.
func (s Side) twinOf(in *inputs, found object.Built, reference meta.ValuesReference, text string) string {
	key := reference.GetValuesKey()
	isSecret := func(string) bool { return true }
	isHelmValues := found.GetKind() == "Secret" && s.IsOurs(found.Manifest) && key == fluxapi.HelmValuesKey && len(found.Hidden) == 0
	switch {
	case isHelmValues:
		isSecret = s.IsSecret // helmValues are kept in a Secret, whether or not they are secret
	case found.GetKind() == "Secret":
	case found.Twin != nil:
		return object.DataOf(found.Twin)[key]
	case !found.Hidden.Covers("data." + key):
		return text
	}
	if reference.TargetPath != "" {
		if isSecret(text) {
			return object.ScrambleText(text)
		}
		return text
	}
	values, err := common.ReadValues([]byte(text))
	if err != nil { // merging the real text reports this
		return text
	}
	if !isHelmValues {
		scrambleKeys(map[string]any(values), in.chartText())
	}
	twin, _ := yaml.Marshal(object.Transform(values, func(_ string, leaf any) any {
		if written, _ := yaml.Marshal(leaf); isSecret(fmt.Sprint(leaf)) || isSecret(string(written)) {
			return object.Scramble(leaf)
		}
		return leaf
	}))
	return string(twin)
}

// scrambleKeys scrambles the keys that a chart does not mention. It can only list those, as with names of users.
func scrambleKeys(node any, chartText string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			scrambleKeys(item, chartText)
		}
	case map[string]any:
		entries := maps.Clone(node)
		clear(node)
		for key, value := range entries {
			scrambleKeys(value, chartText)
			if key != common.GlobalKey && !strings.Contains(chartText, key) {
				key = object.ScrambleText(key)
			}
			node[key] = value
		}
	}
}

// secretTexts returns the values that are secrets.
func (in *inputs) secretTexts() []string {
	if in == nil || in.twin == nil {
		return nil
	}
	var texts []string
	scrambled := object.Flatten(in.twin.Values)
	for path, leaf := range object.Flatten(in.real.Values) {
		if text, isText := leaf.(string); isText && scrambled[path] != text {
			texts = append(texts, text)
		}
	}
	return texts
}

// withLiveSecrets gives an object of the earlier side the secrets that it has in the cluster. That side was built
// with today's secrets, so without this a rotation would change nothing.
func (s Side) withLiveSecrets(ctx context.Context, b object.Built) object.Built {
	isSecret := b.GetKind() == "Secret"
	if !s.isEarlier || len(b.Unknown) > 0 || len(b.Hidden) == 0 && !isSecret {
		return b
	}
	live, err := s.Sources.Finder.FindLive(ctx, object.RefOf(b.Manifest))
	if err != nil {
		return b
	}
	if isSecret {
		if reflect.DeepEqual(object.DataOf(live), object.DataOf(b.Manifest)) {
			return b
		}
		return object.Built{Manifest: live, By: b.By, Masks: object.Masks{Hidden: object.Paths{"data": true}}}
	}
	liveLeaves := object.Flatten(live.Object)
	rotated := object.Transform(b.Object, func(path string, leaf any) any {
		if old, exists := liveLeaves[path]; exists && b.Hidden.Covers(path) {
			return old
		}
		return leaf
	})
	if !reflect.DeepEqual(rotated, b.Object) {
		b.Manifest = &object.Manifest{Object: rotated}
		b.Twin = nil
	}
	return b
}
