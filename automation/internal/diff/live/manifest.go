package live

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// AsApplied returns a copy of an object with the labels and annotations that Flux adds. As in the cluster, a
// Secret's stringData is part of its data.
func AsApplied(b object.Built) object.Built {
	b.Manifest = b.DeepCopy()
	if object.IsCore(b.Manifest, "Secret") {
		b = withoutStringData(b)
	}
	if b.By == nil {
		return b
	}
	all := []*object.Manifest{b.Manifest}
	ssa.NewResourceManager(nil, nil, ssa.Owner{Group: fluxapi.KustomizeGroup}).SetOwnerLabels(all, b.By.GetName(), b.By.GetNamespace())
	common := object.KustomizationSpecOf(b.By).CommonMetadata
	utils.SetCommonMetadata(all, common.Labels, common.Annotations)
	return b
}

func withoutStringData(b object.Built) object.Built {
	stringData, _, _ := unstructured.NestedMap(b.Object, "stringData")
	unknown := b.Unknown.Union(nil)
	for key, value := range stringData {
		text, isText := value.(string)
		if !isText { // the cluster refuses it as it is
			continue
		}
		unstructured.RemoveNestedField(b.Object, "stringData", key)
		if b.Object["data"] == nil {
			b.Object["data"] = map[string]any{}
		}
		_ = unstructured.SetNestedField(b.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
		if unknown.Covers("stringData." + key) {
			unknown["data."+key] = true
		}
	}
	if left, _, _ := unstructured.NestedMap(b.Object, "stringData"); len(left) == 0 {
		delete(b.Object, "stringData")
	}
	b.Unknown = unknown
	for _, pattern := range b.SecretKeys {
		b.SecretKeys = append(b.SecretKeys[:len(b.SecretKeys):len(b.SecretKeys)], strings.Replace(pattern, "stringData.", "data.", 1))
	}
	return b
}

// WithLiveValues returns an object in which each unknown field has its live value, so that a dry run finds no
// difference there. existing may be nil.
func WithLiveValues(b object.Built, existing *object.Manifest) *object.Manifest {
	if len(b.Unknown) == 0 {
		return b.DeepCopy()
	}
	var liveLeaves map[string]any
	if existing != nil {
		liveLeaves = object.Flatten(existing.Object)
	}
	return &object.Manifest{Object: object.Transform(b.Object, func(path string, leaf any) any {
		if !b.Unknown.Covers(path) {
			return leaf
		}
		if value, exists := liveLeaves[path]; exists {
			return value
		}
		if object.IsCore(b.Manifest, "Secret") && strings.HasPrefix(path, "data.") {
			return base64.StdEncoding.EncodeToString(fmt.Append(nil, leaf))
		}
		return leaf
	})}
}

// OptionsOf returns how a Kustomization applies its objects.
func OptionsOf(k *object.Manifest) Options {
	spec := object.Spec[struct {
		Force  bool
		Ignore []struct {
			Paths  []string
			Target *jsondiff.Selector
		}
	}](k)
	options := Options{Manager: fluxapi.KustomizeFieldManager, Force: spec.Force}
	for _, rule := range spec.Ignore {
		options.Ignore = append(options.Ignore, jsondiff.IgnoreRule{Paths: rule.Paths, Selector: rule.Target})
	}
	return options
}

// WithoutIgnoredFields returns a copy of an object without what its Kustomization's ignore rules cover.
func WithoutIgnoredFields(o *object.Manifest, options Options) *object.Manifest {
	rules, _ := jsondiff.CompileIgnoreRules(options.Ignore) // a dry run reports rules that do not compile
	stripped := o.DeepCopy()
	for selector, paths := range rules {
		if selector.MatchUnstructured(o) {
			_ = jsondiff.ApplyPatchToUnstructured(stripped, jsondiff.GenerateRemovePatch(paths...))
		}
	}
	return stripped
}
