package render

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

func (e *Engine) crdsOf(c *helmchart.Chart) ([]Object, error) {
	var crds []Object
	for _, file := range c.CRDObjects() {
		key := fmt.Sprintf("%s %x", file.Filename, sha256.Sum256(file.File.Data))
		objects, err := e.crds.Get(key, func() ([]Object, error) { return ParseFile(file.Filename, string(file.File.Data)) })
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			o.IsFromCRDsFolder = true
			crds = append(crds, o)
		}
	}
	return crds, nil
}

func parseTemplates(files map[string]string) ([]Object, error) {
	var objects []Object
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		parsed, err := ParseFile(name, files[name])
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	// Helm alone would accept this, but helm-controller adds its labels with kustomize.
	origins := map[string]string{}
	for _, o := range objects {
		if other, isTwice := origins[object.IDOf(o.Manifest)]; isTwice && !o.IsHook() {
			return nil, fmt.Errorf("%s is rendered twice, by %s and %s", object.NameOf(o.Manifest), strings.Fields(other)[0], strings.Fields(o.Origin)[0])
		}
		if !o.IsHook() {
			origins[object.IDOf(o.Manifest)] = o.Origin
		}
	}
	return objects, nil
}

// ParseFile splits a file with Helm's own rule, which is more lenient than YAML's.
func ParseFile(name, text string) ([]Object, error) {
	documents := releaseutil.SplitManifests(text)
	keys := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(keys))
	var objects []Object
	counts := map[string]int{}
	for _, key := range keys {
		if err := yamlfile.CheckAliases([]byte(documents[key])); err != nil {
			return nil, LimitError(name + ": " + err.Error())
		}
		manifests, err := parseDocument(documents[key])
		if err != nil {
			return nil, fmt.Errorf("%s does not render to valid manifests: %w", name, err)
		}
		for _, o := range manifests {
			counts[o.GetKind()]++
			objects = append(objects, Object{Manifest: o, Origin: fmt.Sprint(name, " ", o.GetKind(), " ", counts[o.GetKind()])})
		}
	}
	return objects, nil
}

// parseDocument returns the objects of one YAML document: none if it has only comments, and several for a List.
func parseDocument(text string) ([]*object.Manifest, error) {
	var fields map[string]any
	if err := utilyaml.Unmarshal([]byte(text), &fields); err != nil || len(fields) == 0 {
		return nil, err
	}
	o := &object.Manifest{Object: fields}
	if o.GetKind() == "" || o.GetAPIVersion() == "" {
		return nil, errors.New("a document has no kind or no apiVersion")
	}
	if !strings.HasSuffix(o.GetKind(), "List") || o.GetName() != "" && !o.IsList() {
		return []*object.Manifest{o}, nil
	}
	var items []*object.Manifest
	listed, _ := fields["items"].([]any)
	for _, item := range listed {
		if fields, isMap := item.(map[string]any); isMap {
			items = append(items, &object.Manifest{Object: fields})
		}
	}
	return items, nil
}

func postRender(objects []Object, s Settings) ([]Object, error) {
	var untouched []Object
	var manifests []*object.Manifest
	counts := map[string]int{}
	for _, o := range objects {
		counts[object.IDOf(o.Manifest)]++
	}
	for _, o := range objects {
		// Kustomize refuses a hook that has only a generateName, or the name of another object.
		if len(s.PostRenderers) == 0 || o.IsHook() && (!s.PostRendersHooks || o.GetName() == "" || counts[object.IDOf(o.Manifest)] > 1) {
			untouched = append(untouched, o)
			continue
		}
		setMetadata(o.Manifest, "annotations", map[string]string{originAnnotation: o.Origin})
		manifests = append(manifests, o.Manifest)
	}
	if len(manifests) == 0 {
		return untouched, nil
	}
	text, err := utils.ObjectsToYAML(manifests)
	if err != nil {
		return nil, err
	}
	stream := []byte(text)
	for i, renderer := range s.PostRenderers {
		stream, err = renderer.Run(stream)
		if err != nil {
			return nil, fmt.Errorf("postRenderers[%d] fails: %w", i, err)
		}
	}
	patched, err := ParseFile("postRenderers", string(stream))
	for i, o := range patched {
		patched[i].Origin = cmp.Or(o.annotation(originAnnotation), o.Origin)
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", originAnnotation)
		if annotations, _, _ := unstructured.NestedMap(o.Object, "metadata", "annotations"); len(annotations) == 0 {
			o.SetAnnotations(nil)
		}
	}
	return append(patched, untouched...), err
}

// Finish adds the namespace that Helm would, and the metadata that helm-controller would.
func Finish(o Object, s Settings, capabilities Capabilities) {
	switch {
	case capabilities.isClusterScoped(o.GroupVersionKind().GroupKind()):
		o.SetNamespace("")
	case o.GetNamespace() == "":
		o.SetNamespace(s.Namespace)
	}
	if o.IsHook() && !s.PostRendersHooks {
		return
	}
	setMetadata(o.Manifest, "annotations", s.Annotations)
	setMetadata(o.Manifest, "labels", s.Labels)
	setMetadata(o.Manifest, "labels", map[string]string{fluxapi.HelmReleaseNameLabel: s.Owner.Name, fluxapi.HelmReleaseNamespaceLabel: s.Owner.Namespace})
}

// setMetadata adds labels or annotations. Unlike SetLabels, it keeps those that a chart has left null or unquoted.
func setMetadata(o *object.Manifest, field string, entries map[string]string) {
	metadata, isMap := o.Object["metadata"].(map[string]any)
	if !isMap || len(entries) == 0 {
		return
	}
	existing, _ := metadata[field].(map[string]any)
	if existing == nil {
		existing = map[string]any{}
	}
	for key, value := range entries {
		existing[key] = value
	}
	metadata[field] = existing
}
