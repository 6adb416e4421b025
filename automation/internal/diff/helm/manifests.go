package helm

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

func (r *Renderer) crdsOf(c *helmchart.Chart) ([]rendered, error) {
	var crds []rendered
	for _, file := range c.CRDObjects() {
		key := fmt.Sprintf("%s %x", file.Filename, sha256.Sum256(file.File.Data))
		objects, err := r.crds.Get(key, func() ([]rendered, error) { return parseFile(file.Filename, string(file.File.Data)) })
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			o.isFromCRDsFolder = true
			crds = append(crds, o)
		}
	}
	return crds, nil
}

func parseTemplates(files map[string]string) ([]rendered, error) {
	var objects []rendered
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		parsed, err := parseFile(name, files[name])
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	// Helm alone would accept this, but helm-controller adds its labels with kustomize.
	origins := map[string]string{}
	for _, o := range objects {
		if other, isTwice := origins[object.IDOf(o.Manifest)]; isTwice && !o.isHook() {
			return nil, fmt.Errorf("%s is rendered twice, by %s and %s", object.NameOf(o.Manifest), strings.Fields(other)[0], strings.Fields(o.origin)[0])
		}
		if !o.isHook() {
			origins[object.IDOf(o.Manifest)] = o.origin
		}
	}
	return objects, nil
}

// parseFile splits a file with Helm's own rule, which is more lenient than YAML's.
func parseFile(name, text string) ([]rendered, error) {
	documents := releaseutil.SplitManifests(text)
	keys := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(keys))
	var objects []rendered
	counts := map[string]int{}
	for _, key := range keys {
		if err := yamlfile.CheckAliases([]byte(documents[key])); err != nil {
			return nil, limitError(name + ": " + err.Error())
		}
		manifests, err := parseDocument(documents[key])
		if err != nil {
			return nil, fmt.Errorf("%s does not render to valid manifests: %w", name, err)
		}
		for _, o := range manifests {
			counts[o.GetKind()]++
			objects = append(objects, rendered{Manifest: o, origin: fmt.Sprint(name, " ", o.GetKind(), " ", counts[o.GetKind()])})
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

func postRender(objects []rendered, s settings) ([]rendered, error) {
	var untouched []rendered
	var manifests []*object.Manifest
	counts := map[string]int{}
	for _, o := range objects {
		counts[object.IDOf(o.Manifest)]++
	}
	for _, o := range objects {
		// Kustomize refuses a hook that has only a generateName, or the name of another object.
		if len(s.PostRenderers) == 0 || o.isHook() && (!s.PostRendersHooks || o.GetName() == "" || counts[object.IDOf(o.Manifest)] > 1) {
			untouched = append(untouched, o)
			continue
		}
		setMetadata(o.Manifest, "annotations", map[string]string{originAnnotation: o.origin})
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
	patched, err := parseFile("postRenderers", string(stream))
	for i, o := range patched {
		patched[i].origin = cmp.Or(o.annotation(originAnnotation), o.origin)
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", originAnnotation)
		if annotations, _, _ := unstructured.NestedMap(o.Object, "metadata", "annotations"); len(annotations) == 0 {
			o.SetAnnotations(nil)
		}
	}
	return append(patched, untouched...), err
}

// finish adds the namespace that Helm would, and the metadata that helm-controller would.
func finish(o rendered, s settings, capabilities Capabilities) {
	switch {
	case capabilities.isClusterScoped(o.GroupVersionKind().GroupKind()):
		o.SetNamespace("")
	case o.GetNamespace() == "":
		o.SetNamespace(s.Namespace)
	}
	if o.isHook() && !s.PostRendersHooks {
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
