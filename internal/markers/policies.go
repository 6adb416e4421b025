package markers

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// policyFile collects the ImageRepository and ImagePolicy objects of a migration. It reuses an existing object
// that is equivalent, and never gives a new object the name of an existing one.
type policyFile struct {
	file      File
	namespace string
	// signatures holds each object's signature: a string that is equal for equivalent objects.
	signatures map[objectKey]string
	// series holds the names that have been tried, by kind and base name.
	series map[objectKey]*nameSeries
	added  []string
}

type objectKey struct{ kind, name string }

// nameSeries tracks which of the names NAME, NAME-2 and so on are in use, and the signature of each.
type nameSeries struct {
	length      int
	bySignature map[string]string
}

func openPolicyFile(options MigrateOptions, others []File) (*policyFile, error) {
	file, err := readFile(options.PoliciesPath)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	file.Path = options.PoliciesPath
	p := &policyFile{file: file, namespace: options.Namespace, signatures: map[objectKey]string{}, series: map[objectKey]*nameSeries{}}
	for o := range imageObjects(append(slices.Clip(others), file)) {
		id := o.identity()
		if id.namespace != "" && id.namespace != p.namespace {
			continue
		}
		spec := get(o.root, "spec")
		signature := textAt(spec, "image")
		// A policy with more than these two fields does more than a Flux v1 filter did, so it is not equivalent.
		if id.kind == fluxapi.ImagePolicy && len(entries(spec)) == 2 {
			signature = textAt(spec, "imageRepositoryRef", "name") + " " + textAt(spec, "policy", "semver", "range")
		}
		p.signatures[objectKey{id.kind, id.name}] = signature
	}
	return p, nil
}

// policyFor returns the name of a policy for one container.
func (p *policyFile) policyFor(owner identity, container, image, versions string) string {
	repository := p.findOrAdd(fluxapi.ImageRepository, image[strings.LastIndex(image, "/")+1:], image, "image: "+scalar(image)+"\n  interval: 5m")
	name := owner.name
	if container != name && container != "chart-image" {
		name += "-" + container
	}
	return p.findOrAdd(fluxapi.ImagePolicy, name, repository+" "+versions,
		fmt.Sprintf("imageRepositoryRef:\n    name: %s\n  policy:\n    semver:\n      range: %s", scalar(repository), scalar(versions)))
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// findOrAdd returns the name of an object with the given kind and signature, and adds one if none exists.
func (p *policyFile) findOrAdd(kind, baseName, signature, spec string) string {
	baseName = cmp.Or(strings.Trim(fmt.Sprintf("%.57s", notInName.ReplaceAllString(strings.ToLower(baseName), "-")), "-"), "image")
	s := p.series[objectKey{kind, baseName}]
	if s == nil {
		s = &nameSeries{bySignature: map[string]string{}}
		p.series[objectKey{kind, baseName}] = s
	}
	for s.bySignature[signature] == "" {
		name := baseName
		s.length++
		if s.length > 1 {
			name = fmt.Sprintf("%s-%d", baseName, s.length)
		}
		if _, taken := p.signatures[objectKey{kind, name}]; !taken {
			p.signatures[objectKey{kind, name}] = signature
			p.added = append(p.added, fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n  namespace: %s\nspec:\n  %s\n", fluxapi.APIVersion(kind), kind, scalar(name), scalar(p.namespace), spec))
		}
		s.bySignature[p.signatures[objectKey{kind, name}]] = name
	}
	return s.bySignature[signature]
}

// scalar formats text as a single-line YAML string, quoted if necessary.
func scalar(text string) string {
	f := field{value: &yaml.Node{Kind: yaml.ScalarNode}}
	f.setString(text)
	if strings.ContainsAny(text, breaks) {
		f.value.Style = yaml.DoubleQuotedStyle
	}
	return encode(f.value)
}

// addTo appends the new objects to the policy file, and returns the files to write with that file among them. It
// is already among them if the migration changed it.
func (p *policyFile) addTo(files []File) []File {
	i := slices.IndexFunc(files, func(f File) bool { return filepath.Clean(f.Path) == filepath.Clean(p.file.Path) })
	if i < 0 {
		i = len(files)
		files = append(files, p.file)
	}
	f := &files[i]
	text := "---\n" + strings.Join(p.added, "---\n")
	if f.Text != "" && !strings.HasSuffix(f.Text, "\n") {
		text = "\n" + text
	}
	f.Text += strings.ReplaceAll(text, "\n", f.lineEnd())
	return files
}
