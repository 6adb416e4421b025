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
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// MigrateOptions say where the new objects go.
type MigrateOptions struct {
	// Namespace is that of the automation, and so of the policies.
	Namespace string
	// PoliciesPath is the file that they are added to.
	PoliciesPath string
}

// Migration is what Migrate made of some files.
type Migration struct {
	Result
	// Text is the documents that change, and then the new objects.
	Text string
	// Undecided are the images that a person must decide on. Their objects keep their annotations.
	Undecided problem.List
}

// Migrate turns Flux v1's annotations into markers, with the objects that those need.
func Migrate(files []File, options MigrateOptions) (Migration, error) {
	if len(content.IsDNS1123Label(options.Namespace)) > 0 {
		return Migration{}, problem.Errorf("%q cannot be a namespace; give that of the automation, such as flux-system", options.Namespace)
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
			if text.WriteString(edited); m.changes > before {
				isChanged, printed = true, append(printed, forPrinting(f.Path, edited))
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
		m.Files, printed = policies.addTo(m.Files), append(printed, forPrinting(options.PoliciesPath, strings.Join(policies.added, "---\n")))
	}
	m.Text = strings.Join(printed, "")
	return m.Migration, nil
}

func forPrinting(path, text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, utf8Mark), "\r\n", "\n")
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
	say := func(to *problem.List, at *yaml.Node, format string, args ...any) {
		*to = append(*to, o.problem(at, format, args...))
	}
	switch first := settings.annotations[0].key; {
	case !settings.automated:
		say(&m.Notes, first, "left as it is, since it is not automated")
		return
	case settings.locked || settings.ignored:
		say(&m.Notes, first, "left as it is, since it is locked or ignored; remove that annotation, and migrate again, when it is to be updated")
		return
	}

	undecided, changes, containers := len(m.Undecided), m.changes, o.v1Containers(settings)
	var names []string
	for _, c := range containers {
		names = append(names, c.name)
		filter, at := settings.filter(c.name)
		if err := m.migrateContainer(o, c, filter); err != nil {
			say(&m.Undecided, at, "%s: %v", c.name, err)
		}
	}
	for _, pod := range podSpecs {
		if secrets := get(get(o.root, pod...), "imagePullSecrets"); len(items(secrets)) > 0 && m.changes > changes {
			say(&m.Notes, secrets, "Flux v1 scanned with its imagePullSecrets; if the image is private, copy that Secret to %s, and name it in the ImageRepository's secretRef", m.policies.namespace)
		}
	}
	for _, container := range slices.Sorted(maps.Keys(settings.filters)) {
		if !slices.Contains(names, container) {
			say(&m.Undecided, settings.filters[container].key, "this filter is for %q, which is not one of its images; %s", container, problem.Suggest(container, names))
		}
	}
	if len(containers)+len(settings.filters) == 0 {
		say(&m.Undecided, settings.annotations[0].key, "it is automated, and has no image where Flux v1 looks; mark its image yourself, or remove the annotation")
	}
	// Were only some of them removed, a Flux v1 that still runs would update those containers to any tag.
	if len(m.Undecided) == undecided {
		o.removeAnnotations(settings.annotations)
		m.changes++
	}
}

func (m *migrator) migrateContainer(o object, c v1Container, filter string) error {
	var texts [3]string
	isMarked := false
	for i, p := range []path{c.registry, c.repository, c.tag} {
		if p != nil {
			n, err := p.find(o.root)
			if err != nil {
				return err
			}
			texts[i], isMarked = n.Value, isMarked || markerOn(n) != ""
		}
	}
	if isMarked {
		return nil
	}
	versions, err := rangeOf(filter)
	if err != nil {
		return err
	}
	// Flux writes a name with its registry, so beside a field for that only the tag can be marked.
	parts, image := map[string]path{tagPart: c.tag}, strings.TrimPrefix(texts[0]+"/"+repositoryOf(texts[1]), "/")
	switch _, err := name.NewRepository(image); {
	case texts[1] == "":
		return errors.New("its image is empty; fill it in")
	case err != nil:
		return fmt.Errorf("%.100q is no repository that Flux can scan; write it out, or add the policy and mark the tag yourself", image)
	case strings.Contains(texts[1]+texts[2], "@"):
		return errors.New("its image is pinned to a digest, which an update would drop; remove the digest, or add a policy with digestReflectionPolicy and mark the field yourself")
	case c.tag == nil && (c.registry != nil || c.repository[len(c.repository)-1].key == "repository" && repositoryOf(texts[1]) == texts[1]):
		return errors.New("its tag has no field of its own for Flux to write; add one")
	case c.tag == nil:
		parts = map[string]path{"": c.repository}
	case c.registry == nil:
		parts[namePart] = c.repository
	}
	policy := m.policies.policyFor(o.identity(), c.name, image, versions)
	for part, p := range parts {
		p.own(o.root).mark(marker{m.policies.namespace, policy, part})
	}
	m.changes++
	return nil
}

// rangeOf returns the range of versions that a filter stands for. All other filters went by build time.
func rangeOf(filter string) (string, error) {
	versions, isRange := strings.CutPrefix(filter, "semver:")
	if !isRange {
		return "", fmt.Errorf("Flux v1 took the tag that was built last of those that match %s, and Flux now orders only by the tag itself. Choose one:\n"+ //nolint:staticcheck // a name
			"  - if the tags are versions, make the filter semver:RANGE, and migrate again\n"+
			"  - if they hold a time or a build number, write an ImagePolicy with filterTags (pattern, extract) and policy.numerical or alphabetical, and mark the field\n"+
			"  - otherwise, first make the build put such a number into its tags", filter)
	}
	if _, err := semver.NewConstraint(versions); err != nil {
		return "", fmt.Errorf("%q is not a range of versions, and Flux v1 then took any; correct it, or write semver:* to mean that", versions)
	}
	return strings.TrimSpace(versions), nil
}
