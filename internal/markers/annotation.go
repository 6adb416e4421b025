package markers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Annotation is the key of the annotation that holds an object's markers, as a JSON object from path to policy.
const Annotation = "fluxcd.io/markers"

const (
	// The prefixes of the other annotation forms, whose keys end in the path. The second is kyaml-a2c's.
	proposalPrefix = "fluxcd.io/marker."
	a2cPrefix      = "comment.kyaml.io/set."

	maxMarkers = 1000
	// maxAnnotationBytes is what Kubernetes allows for all of an object's annotations.
	maxAnnotationBytes = 256 << 10
)

// Declare validates a map from field path to policy, and returns it encoded as the value of Annotation.
func Declare(policies map[string]string) (string, error) {
	var problems problem.List
	for _, at := range slices.Sorted(maps.Keys(policies)) {
		_, err := parseDeclaration(at, policies[at])
		problems.Include(problem.Path{at}, err)
	}
	text, _ := json.Marshal(policies) // a map of strings always encodes
	return string(text), problems.Err()
}

// declaration is a marker that an annotation asks for.
type declaration struct {
	path   path
	marker marker
	// key is the annotation's key, at whose line problems are reported.
	key *yaml.Node
}

func parseDeclaration(at, policy string) (declaration, error) {
	p, err := parsePath(at)
	if err != nil {
		return declaration{}, err
	}
	policy = strings.TrimSpace(policy)
	m, err := parseMarker(cmp.Or(markerIn(policy), policy))
	if err != nil {
		return declaration{}, err
	}
	return declaration{path: p, marker: m}, nil
}

// mayDeclare is a quick check before parsing. It returns false only if the text contains no marker annotation.
func mayDeclare(text string) bool {
	return strings.Contains(text, "fluxcd.io/marker") || strings.Contains(text, `fluxcd.io\/marker`) || strings.Contains(text, "comment.kyaml.io")
}

// declares reports whether an annotation key declares markers. It also matches misspellings such as
// fluxcd.io/marker, so that they are reported rather than ignored.
func declares(key string) bool {
	return strings.HasPrefix(key, "fluxcd.io/marker") || strings.HasPrefix(key, a2cPrefix)
}

func (o object) declaringAnnotations() []field {
	return slices.DeleteFunc(o.annotations(), func(f field) bool { return !declares(f.key.Value) })
}

// declarations returns the object's valid declarations, and reports the malformed ones as problems.
func (o object) declarations() (all []declaration) {
	for _, annotation := range o.declaringAnnotations() {
		pairs, err := pathsAndPolicies(annotation)
		if err != nil {
			o.fail(annotation.key, "%v", err)
		}
		if len(all)+len(pairs) > maxMarkers {
			o.fail(annotation.key, "the object has more than %d markers; split it", maxMarkers)
			return nil
		}
		for _, pair := range pairs {
			d, err := parseDeclaration(pair.path, pair.policy)
			if err != nil {
				o.fail(annotation.key, "%v", err)
				continue
			}
			d.key = annotation.key
			all = append(all, d)
		}
	}
	return all
}

var errNotAnObject = errors.New(Annotation + ` must hold one JSON object from path to policy, such as {"spec.containers[name=app].image": "flux-system:app"}`)

// pathAndPolicy is a declaration as it is written, before it is parsed.
type pathAndPolicy struct{ path, policy string }

func pathsAndPolicies(annotation field) (pairs []pathAndPolicy, err error) {
	policy := func(n *yaml.Node) string { return cmp.Or(textAt(n, markerKey), textAt(n)) }
	key := annotation.key.Value
	value := resolve(annotation.value)
	for _, prefix := range []string{proposalPrefix, a2cPrefix} {
		if at, hasPath := strings.CutPrefix(key, prefix); hasPath {
			return []pathAndPolicy{{at, policy(value)}}, nil
		}
	}
	if key != Annotation {
		return nil, fmt.Errorf("unknown annotation %s; use %s, or %sPATH", key, Annotation, proposalPrefix)
	}
	if values, isJSON := parseJSON(value.Value); isJSON && len(values) == 1 {
		value = values[0]
	}
	if value.Kind != yaml.MappingNode {
		return nil, errNotAnObject
	}
	for _, f := range entries(value) {
		pairs = append(pairs, pathAndPolicy{f.key.Value, policy(f.value)})
	}
	return pairs, nil
}

// rejectedAnnotations returns the marker annotations that the Kubernetes API would reject, because of their key,
// the type of their value, or the total size of the object's annotations.
func (o object) rejectedAnnotations() []field {
	size := 0
	for _, f := range o.annotations() {
		size += len(f.key.Value) + len(resolve(f.value).Value)
	}
	return slices.DeleteFunc(o.declaringAnnotations(), func(f field) bool {
		validKey := f.key.Value == Annotation || len(content.IsLabelKey(f.key.Value)) == 0
		validValue := isString(resolve(f.value))
		return validKey && validValue && size <= maxAnnotationBytes
	})
}

// reportMisplacedAnnotations reports marker annotations outside an object's own metadata, such as on a pod
// template.
func (d *document) reportMisplacedAnnotations() {
	own := map[*yaml.Node]bool{}
	for _, root := range unpack(d.roots) {
		for _, f := range (object{d, root}).annotations() {
			own[f.key] = true
		}
	}
	for _, root := range d.roots {
		for at, f := range walk(root) {
			if f.key != nil && declares(f.key.Value) && !own[f.key] {
				object{d, root}.fail(f.key, "%s has no effect in %s; move it to metadata.annotations of an object that is a document, or an item of an array or a List",
					f.key.Value, cmp.Or(at[:len(at)-1].String(), "this place"))
			}
		}
	}
}
