package markers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// MigrateOptions say where the new objects go.
type MigrateOptions struct {
	// Namespace is the automation's namespace, in which the policies must be too.
	Namespace string
	// PoliciesPath is the file that the new objects are added to.
	PoliciesPath string
}

// Migration is the result of Migrate.
type Migration struct {
	Result
	// Text holds the changed documents followed by the new objects, for printing.
	Text string
	// Undecided lists the images that need a decision from the user. Their objects keep their Flux v1 annotations.
	Undecided problem.List
}

// Migrate turns Flux v1's annotations into markers, and generates the ImageRepository and ImagePolicy objects that
// the markers need.
func Migrate(files []File, options MigrateOptions) (Migration, error) {
	if !isNamespace(options.Namespace) {
		return Migration{}, problem.Errorf("%q is not a valid namespace; give the automation's namespace, such as flux-system", options.Namespace)
	}
	var problems problem.List
	policies, err := openPolicyFile(options, files)
	if err != nil {
		return Migration{}, err
	}
	m := migrator{policies: policies}
	var printed []string
	for _, f := range files {
		if !f.holdsManifests() || !mayBeV1.MatchString(f.Text) {
			continue
		}
		var text strings.Builder
		isChanged := false
		for d := range f.documents(&problems) {
			d.parse()
			before := m.changes
			edited := d.edit(mayBeV1.MatchString(d.body), m.migrate)
			text.WriteString(edited)
			if m.changes > before {
				isChanged = true
				printed = append(printed, forPrinting(f.Path, edited))
			}
		}
		if isChanged {
			if isJSON(f.Path) {
				f.convert(&problems)
			}
			f.Text = text.String()
			m.Files = append(m.Files, f)
		}
	}
	m.Files = followRenames(files, m.Files, &problems, &m.Notes)
	if len(problems) > 0 {
		return Migration{}, problems
	}
	if len(policies.added) > 0 {
		m.Files = policies.addTo(m.Files)
		printed = append(printed, forPrinting(options.PoliciesPath, strings.Join(policies.added, "---\n")))
	}
	m.Text = strings.Join(printed, "")
	return m.Migration, nil
}

func forPrinting(path, text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, utf8BOM), "\r\n", "\n")
	return fmt.Sprintf("---\n# %q\n%s\n", path, strings.TrimSuffix(strings.TrimPrefix(text, separator.FindString(text)), "\n"))
}

type migrator struct {
	Migration
	policies *policyFile
	changes  int
}

func (m *migrator) migrate(o object) {
	settings := o.v1Settings()
	if len(settings.annotations) == 0 {
		return
	}
	report := func(to *problem.List, at *yaml.Node, format string, args ...any) {
		*to = append(*to, o.problem(at, format, args...))
	}
	switch first := settings.annotations[0].key; {
	case !settings.automated:
		report(&m.Notes, first, "not migrated, because it is not automated")
		return
	case settings.locked || settings.ignored:
		report(&m.Notes, first, "not migrated, because it is locked or ignored; to have Flux update it, remove that annotation and migrate again")
		return
	}

	undecidedBefore := len(m.Undecided)
	changesBefore := m.changes
	containers := o.v1Containers(settings)
	var names []string
	for _, c := range containers {
		names = append(names, c.name)
		filter, at := settings.filter(c.name)
		if err := m.migrateContainer(o, c, filter); err != nil {
			report(&m.Undecided, at, "%s: %v", c.name, err)
		}
	}
	for _, pod := range podSpecs {
		secrets := get(get(o.root, pod...), "imagePullSecrets")
		if len(items(secrets)) > 0 && m.changes > changesBefore {
			report(&m.Notes, secrets, "Flux v1 scanned with its imagePullSecrets; if the image is private, copy that Secret to %s, and name it in the ImageRepository's secretRef", m.policies.namespace)
		}
	}
	for _, container := range slices.Sorted(maps.Keys(settings.filters)) {
		if !slices.Contains(names, container) {
			report(&m.Undecided, settings.filters[container].key, "this filter is for %q, which is not one of its images; %s", container, problem.Suggest(container, names))
		}
	}
	if len(containers)+len(settings.filters) == 0 {
		report(&m.Undecided, settings.annotations[0].key, "it is automated, and has no image where Flux v1 looks; mark its image yourself, or remove the annotation")
	}
	// Remove all of the annotations or none. If only some filters were removed, a Flux v1 that is still running
	// would update those containers to any tag.
	if len(m.Undecided) == undecidedBefore {
		o.removeAnnotations(settings.annotations)
		m.changes++
	}
}

func (m *migrator) migrateContainer(o object, c v1Container, filter string) error {
	var registry, repository, tag string
	isMarked := false
	for _, part := range []struct {
		path  path
		value *string
	}{{c.registry, &registry}, {c.repository, &repository}, {c.tag, &tag}} {
		if part.path == nil {
			continue
		}
		n, err := part.path.find(o.root)
		if err != nil {
			return err
		}
		*part.value = n.Value
		isMarked = isMarked || markerOn(n) != ""
	}
	if isMarked {
		return nil
	}
	versions, err := rangeOf(filter)
	if err != nil {
		return err
	}
	image := strings.TrimPrefix(registry+"/"+repositoryOf(repository), "/")
	_, parseErr := name.NewRepository(image)
	isNameOnly := c.repository[len(c.repository)-1].key == "repository" && repositoryOf(repository) == repository
	switch {
	case repository == "":
		return errors.New("its image is empty; fill it in")
	case parseErr != nil:
		return fmt.Errorf("%.100q is not a repository that Flux can scan; write it without variables, or add the policy and mark the tag yourself", image)
	case strings.Contains(repository+tag, "@"):
		return errors.New("its image is pinned to a digest, which an update would drop; remove the digest, or add a policy with digestReflectionPolicy and mark the field yourself")
	case c.tag == nil && (c.registry != nil || isNameOnly):
		return errors.New("its tag has no field of its own for Flux to write; add one")
	}

	var parts map[string]path
	switch {
	case c.tag == nil:
		parts = map[string]path{"": c.repository}
	case c.registry == nil:
		parts = map[string]path{namePart: c.repository, tagPart: c.tag}
	default:
		// Flux writes an image name with its registry, so with a separate registry field only the tag can be marked.
		parts = map[string]path{tagPart: c.tag}
	}
	policy := m.policies.policyFor(o.identity(), c.name, image, versions)
	for part, p := range parts {
		p.editableField(o.root).mark(marker{m.policies.namespace, policy, part})
	}
	m.changes++
	return nil
}

// rangeOf returns the version range of a semver filter. It fails for any other filter, because Flux v1 ordered
// those by build time.
func rangeOf(filter string) (string, error) {
	versions, isRange := strings.CutPrefix(filter, "semver:")
	if !isRange {
		return "", fmt.Errorf("Flux v1 selected the most recently built tag that matches %s, but Flux can now order tags only by name. Choose one:\n"+ //nolint:staticcheck // a name
			"  - if the tags are versions, make the filter semver:RANGE, and migrate again\n"+
			"  - if they hold a time or a build number, write an ImagePolicy with filterTags (pattern, extract) and policy.numerical or alphabetical, and mark the field\n"+
			"  - otherwise, first make the build put such a number into its tags", filter)
	}
	if _, err := semver.NewConstraint(versions); err != nil {
		return "", fmt.Errorf("%q is not a valid semver range, so Flux v1 accepted any version; correct it, or write semver:* to keep that behaviour", versions)
	}
	return strings.TrimSpace(versions), nil
}
