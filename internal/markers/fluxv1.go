package markers

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// v1Key matches the annotations with which Flux v1 updated images.
var v1Key = regexp.MustCompile(`^(?:(?:fluxcd\.io|flux\.weave\.works)/(automated|locked|locked_msg|locked_user|tag\.)|(filter|repository|registry|tag)\.fluxcd\.io/)(.*)$`)

// mayBeV1 is a quick check before parsing. It matches any text with a Flux v1 annotation that enables or filters
// updates.
var mayBeV1 = regexp.MustCompile(`(?:fluxcd\.io|flux\.weave\.works)/(?:automated|tag\.)|filter\.fluxcd\.io/`)

// v1Settings are an object's Flux v1 annotations.
type v1Settings struct {
	annotations                []field
	automated, locked, ignored bool
	// filters holds the tag filter annotations by container name.
	filters map[string]field
	// paths holds, by alias and then by registry, repository or tag, a dotted path below a HelmRelease's values.
	paths map[string]map[string]string
}

func (o object) v1Settings() v1Settings {
	s := v1Settings{filters: map[string]field{}, paths: map[string]map[string]string{}}
	for _, f := range o.annotations() {
		isTrue := textAt(f.value) == "true"
		if f.key.Value == "fluxcd.io/ignore" || f.key.Value == "flux.weave.works/ignore" {
			s.ignored = s.ignored || isTrue
		}
		parts := v1Key.FindStringSubmatch(f.key.Value)
		if parts == nil {
			continue
		}
		setting := parts[1] + parts[2]
		name := parts[3]
		switch {
		case setting == "tag." || setting == "filter":
			s.filters[name] = f
		case parts[2] != "":
			if s.paths[name] == nil {
				s.paths[name] = map[string]string{}
			}
			s.paths[name][setting] = textAt(f.value)
		case name != "":
			continue
		case setting == "automated":
			s.automated = s.automated || isTrue
		case setting == "locked":
			s.locked = s.locked || isTrue
		}
		s.annotations = append(s.annotations, f)
	}
	return s
}

// v1Container is an image that Flux v1 would update, as the paths of its fields. The registry and tag paths may be
// nil.
type v1Container struct {
	name                      string
	registry, repository, tag path
}

// podSpecs are the paths at which the kinds of workload have their pod spec.
var podSpecs = [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}

func (o object) v1Containers(s v1Settings) (containers []v1Container) {
	if textAt(o.root, "kind") == fluxapi.HelmRelease {
		return o.chartImages(s)
	}
	for _, pod := range podSpecs {
		for _, list := range []string{"initContainers", "containers"} {
			for i, item := range items(get(get(o.root, pod...), list)) {
				container := append(path{}.to(pod...).to(list), stepTo(item, i))
				containers = append(containers, v1Container{name: textAt(item, "name"), repository: container.to("image")})
			}
		}
	}
	return containers
}

// chartImages finds a HelmRelease's images as Flux v1 did: at the top of its values and one level down. Paths
// given in annotations take precedence.
func (o object) chartImages(s v1Settings) (containers []v1Container) {
	values := get(o.root, "spec", "values")
	top := path{}.to("spec", "values")
	found := map[string]v1Container{}
	if c, exists := chartImage(values, top); exists {
		found["chart-image"] = c
	}
	for _, f := range entries(values) {
		if c, exists := chartImage(f.value, top.to(f.key.Value)); exists {
			found[f.key.Value] = c
		}
	}
	for alias, dotted := range s.paths {
		below := func(key string) path {
			if dotted[key] == "" {
				return nil
			}
			return top.to(strings.Split(dotted[key], ".")...)
		}
		c := v1Container{registry: below("registry"), repository: below("repository"), tag: below("tag")}
		if c.repository != nil {
			maps.DeleteFunc(found, func(_ string, other v1Container) bool { return slices.Equal(other.repository, c.repository) })
			found[alias] = c
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		c := found[name]
		c.name = name
		containers = append(containers, c)
	}
	return containers
}

func chartImage(values *yaml.Node, at path) (c v1Container, exists bool) {
	key := "image"
	if is(get(values, key), yaml.MappingNode) {
		values = get(values, key)
		at = at.to(key)
		key = "repository"
	}
	given := func(key string) path {
		if textAt(values, key) == "" {
			return nil
		}
		return at.to(key)
	}
	c = v1Container{registry: given("registry"), repository: given(key), tag: given("tag")}
	// An empty tag is a chart's placeholder, unless the image holds the tag.
	tag := get(values, "tag")
	image := textAt(values, key)
	if tag != nil && isString(tag) && repositoryOf(image) == image {
		c.tag = at.to("tag")
	}
	return c, c.repository != nil
}

// filter returns a container's filter, and the node to report it at.
func (s v1Settings) filter(container string) (filter string, at *yaml.Node) {
	f := s.filters[container]
	return cmp.Or(textAt(f.value), "glob:*"), cmp.Or(f.key, s.annotations[0].key)
}
