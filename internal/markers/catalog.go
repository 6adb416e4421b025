package markers

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// catalog holds the ImagePolicy and ImageUpdateAutomation objects that markers can refer to. An object without a
// namespace matches any namespace, because kustomize sets it later.
type catalog struct {
	namespace string
	// policies is indexed by name, and then by namespace.
	policies    map[string]map[string]policy
	automations []automation
	// repositories caches the root of the Git work tree that contains each folder.
	repositories map[string]string
	suggestions  int
}

type policy struct {
	labels *yaml.Node
	// external means that the policy is defined outside the files, and only its name is known.
	external  bool
	hasDigest bool
}

func newCatalog(files []File, options CheckOptions) (*catalog, error) {
	c := &catalog{namespace: options.Namespace, policies: map[string]map[string]policy{}, repositories: map[string]string{}}
	for o := range imageObjects(files) {
		switch id := o.identity(); id.kind {
		case fluxapi.ImagePolicy:
			digests := cmp.Or(textAt(o.root, "spec", "digestReflectionPolicy"), "Never")
			c.add(id.namespace, id.name, policy{labels: get(o.root, "metadata", "labels"), hasDigest: digests != "Never"})
		case fluxapi.ImageUpdateAutomation:
			c.automations = append(c.automations, automation{id, textAt(o.root, "spec", "update", "path"), get(o.root, "spec", "policySelector")})
		}
	}
	for _, text := range options.Policies {
		m, err := parseMarker(text)
		if err != nil || m.part != "" {
			return nil, problem.Errorf("%q does not name a policy; write NAMESPACE:POLICY, such as flux-system:app", text)
		}
		c.add(m.namespace, m.policy, policy{external: true, hasDigest: true})
	}
	return c, nil
}

// imageObjects yields the objects of Flux's image API. It skips files that cannot be parsed.
func imageObjects(files []File) iter.Seq[object] {
	return func(yield func(object) bool) {
		for _, f := range files {
			if !f.holdsManifests() || !strings.Contains(f.Text, fluxapi.ImageGroup) {
				continue
			}
			for o := range f.objects(new(problem.List)) {
				if o.identity().group == fluxapi.ImageGroup && !yield(o) {
					return
				}
			}
		}
	}
}

func (c *catalog) add(namespace, name string, p policy) {
	if c.policies[name] == nil {
		c.policies[name] = map[string]policy{}
	}
	c.policies[name][namespace] = p
}

func (c *catalog) policyOf(m marker) (p policy, exists bool) {
	p, exists = c.policies[m.policy][m.namespace]
	if !exists {
		p, exists = c.policies[m.policy][""]
	}
	return p, exists
}

func (c *catalog) lacksDigest(m marker) bool {
	p, _ := c.policyOf(m)
	return !p.hasDigest
}

// checkPolicy returns nil if an automation would update a marker in a file, and otherwise the reason why none
// would.
func (c *catalog) checkPolicy(m marker, f *File) error {
	p, exists := c.policyOf(m)
	others := slices.Sorted(maps.Keys(c.policies[m.policy]))
	switch {
	case !exists && len(others) > 0:
		return fmt.Errorf("the policy %s is in the namespace %s, not in %s; correct the marker", m.policy, strings.Join(others, " and "), m.namespace)
	case !exists:
		return fmt.Errorf("there is no ImagePolicy %s in these files%s; give --policies with the folder that defines it, or --policy %s:%s", m.policy, c.suggestPolicy(m.policy), m.namespace, m.policy)
	case c.namespace != "" && c.namespace != m.namespace:
		return fmt.Errorf("an automation uses only the policies of its own namespace, %s; move the policy there", c.namespace)
	case p.external || len(c.automations) == 0:
		return nil
	}
	err := fmt.Errorf("an automation uses only the policies of its own namespace, and none is in %s; move the policy to %s", m.namespace, c.automations[0].namespace)
	for _, a := range c.automations {
		switch {
		case a.namespace != "" && a.namespace != m.namespace:
			continue
		case !a.selects(p):
			err = fmt.Errorf("the policySelector of %s excludes the policy %s; label the policy to match", a.identity, m.policy)
		case !a.covers(c.pathInRepository(f)):
			err = fmt.Errorf("this file is outside %s, the update.path of %s; move it, or widen the path", a.folder, a.identity)
		default:
			return nil
		}
	}
	return err
}

const maxSuggestions = 20

// suggestPolicy returns a hint for an unknown policy name. It compares the name with every policy, so only the
// first maxSuggestions errors get a hint.
func (c *catalog) suggestPolicy(name string) string {
	c.suggestions++
	if len(c.policies) == 0 || c.suggestions > maxSuggestions {
		return ""
	}
	return " (" + problem.Suggest(name, slices.Collect(maps.Keys(c.policies))) + ")"
}

// pathInRepository returns a file's path relative to the root of its Git work tree, or "" if it is not in one.
func (c *catalog) pathInRepository(f *File) string {
	path, err := filepath.Abs(f.Path)
	if err != nil || f.isStream {
		return ""
	}
	relative, _ := filepath.Rel(c.repositoryRoot(filepath.Dir(path)), path) // outside a repository, Rel fails and returns ""
	return relative
}

func (c *catalog) repositoryRoot(dir string) string {
	top, known := c.repositories[dir]
	if known {
		return top
	}
	if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
		top = dir
	} else if parent := filepath.Dir(dir); parent != dir {
		top = c.repositoryRoot(parent)
	}
	c.repositories[dir] = top
	return top
}
