package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

type (
	// object is a Kubernetes manifest.
	object = unstructured.Unstructured
	// settings is a map in a manifest or in the fleet file.
	settings = map[string]any
)

func nameOf(o *object) string { return o.GetKind() + " " + path.Join(o.GetNamespace(), o.GetName()) }

func groupOf(o *object) string { return o.GroupVersionKind().Group }

func isController(o *object) bool {
	return o.GetKind() == "Deployment" && slices.Contains(flux.Controllers(), flux.Controller(o.GetName()))
}

func isSource(o *object) bool {
	return groupOf(o) == "source.toolkit.fluxcd.io" && slices.Contains([]string{"GitRepository", "OCIRepository", "Bucket"}, o.GetKind())
}

func isKustomization(o *object) bool {
	return groupOf(o) == "kustomize.toolkit.fluxcd.io" && o.GetKind() == "Kustomization"
}

func isFluxInstance(o *object) bool {
	return groupOf(o) == "fluxcd.controlplane.io" && o.GetKind() == "FluxInstance"
}

// find returns the object of the same kind, namespace and name, or nil.
func find(objects []*object, like *object) *object {
	i := slices.IndexFunc(objects, func(o *object) bool { return nameOf(o) == nameOf(like) })
	if i < 0 {
		return nil
	}
	return objects[i]
}

// parseObjects reads the manifests in YAML text, with the items of a List in its place.
func parseObjects(text string) ([]*object, error) {
	var objects []*object
	decoder := kubeyaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for number := 1; ; number++ {
		o := new(object)
		err := decoder.Decode(&o.Object)
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d is not a manifest: %w", number, err)
		case o.Object == nil:
		case o.GetKind() == "" || o.GetAPIVersion() == "":
			return nil, fmt.Errorf("document %d has no apiVersion or kind", number)
		case o.IsList():
			list, err := o.ToList()
			if err != nil {
				return nil, fmt.Errorf("document %d: %w", number, err)
			}
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
		case o.GetName() == "":
			return nil, fmt.Errorf("document %d has no metadata.name", number)
		default:
			objects = append(objects, o)
		}
	}
}

// build runs kustomize on a folder, with the settings that Flux gives it.
func build(files filesys.FileSystem, dir string) ([]*object, error) {
	resources, err := kustomize.Build(files, dir)
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	return parseObjects(string(text))
}

// applyPatch returns patched copies of the objects.
func applyPatch(objects []*object, patch gitops.Patch) ([]*object, error) {
	var manifests []byte
	for _, o := range objects {
		manifest, err := json.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		manifests = fmt.Appendf(manifests, "---\n%s\n", manifest)
	}
	overlay, err := json.Marshal(settings{"resources": []string{"objects.yaml"}, "patches": []settings{yamlfile.Encode(patch)}})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	err = errors.Join(files.WriteFile("/objects.yaml", manifests), files.WriteFile("/kustomization.yaml", overlay))
	if err != nil {
		return nil, err
	}
	return build(files, "/")
}

// take removes a field and returns it, so that what is left over shows.
func take(from settings, keys ...string) any {
	for _, key := range keys[:len(keys)-1] {
		from, _ = from[key].(settings)
	}
	last := keys[len(keys)-1]
	value := from[last]
	delete(from, last)
	return value
}

// fields reads an object's spec, and records each field that has the wrong type or is never read.
type fields struct {
	entry *entry
	owner string
	spec  settings
}

func (e *entry) fieldsOf(o *object) fields {
	spec, _ := o.DeepCopy().Object["spec"].(settings)
	return fields{e, nameOf(o), spec}
}

// takeAs takes the field at a dotted path into a typed value. It reports whether the field was there.
func (f fields) takeAs(field string, into any) bool {
	value := take(f.spec, strings.Split(field, ".")...)
	if value == nil {
		return false
	}
	encoded, _ := json.Marshal(value) // it came from JSON
	decoder := json.NewDecoder(strings.NewReader(string(encoded)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		f.entry.fail("%s has a spec.%s that cannot be read (%v); correct it, and import again", f.owner, field, err)
	}
	return true
}

func (f fields) text(field string) string {
	var value string
	f.takeAs(field, &value)
	return value
}

func (f fields) isTrue(field string) bool {
	var value bool
	f.takeAs(field, &value)
	return value
}

// move takes fields into a map of the fleet file. Each is given as its dotted path in the spec, with
// "KEY=" before it if our key is not the path's last.
func (f fields) move(into settings, moves ...string) settings {
	for _, move := range moves {
		key, field, renamed := strings.Cut(move, "=")
		if !renamed {
			key, field = move[strings.LastIndex(move, ".")+1:], move
		}
		value := take(f.spec, strings.Split(field, ".")...)
		if value != nil {
			into[key] = value
		}
	}
	return into
}

// refuseRest reports each field that has not been taken, unless it is empty or false.
func (f fields) refuseRest() {
	rest := leftOver(f.spec, "spec", 2)
	slices.Sort(rest)
	for _, field := range rest {
		f.entry.fail("%s has %s, which the fleet file cannot express; stop using it, and import again", f.owner, field)
	}
}

// leftOver returns the paths of the values that are set, to some depth.
func leftOver(value any, at string, depth int) []string {
	inner, isMap := value.(settings)
	list, isList := value.([]any)
	if value == nil || value == false || value == "" || isList && len(list) == 0 {
		return nil
	}
	if !isMap {
		return []string{at}
	}
	var paths []string
	for key, value := range inner {
		paths = append(paths, leftOver(value, at+"."+key, depth-1)...)
	}
	if depth <= 0 && len(paths) > 0 {
		return []string{at}
	}
	return paths
}
