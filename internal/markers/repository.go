package markers

import (
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"go.yaml.in/yaml/v3"
)

// repositoryOf returns an image without its tag and digest.
func repositoryOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon]
	}
	return image
}

// repositories finds the repositories of one object's marked fields.
type repositories struct {
	// marked holds, by policy, the repository in a field that is marked as the image's name or as the whole image.
	marked map[marker]string
	// siblings caches each map's fields.
	siblings map[*yaml.Node]map[string]field
}

// of returns a field's repository. For a tag or digest, it looks at the sibling keys that kustomize and Helm
// charts conventionally use.
func (r repositories) of(f markedField) string {
	if !f.marker.isVersion() {
		return repositoryOf(f.value.Value)
	}
	if r.siblings[f.parent] == nil {
		r.siblings[f.parent] = byKey(entries(f.parent))
	}
	sibling := func(key string) string {
		if n := r.siblings[f.parent][key].value; n != f.value {
			return repositoryOf(textAt(n))
		}
		return ""
	}
	keys := []string{"newName", "repository", "repo", "image"}
	if parts := prefixedVersion.FindStringSubmatch(textAt(f.key)); parts != nil {
		keys = append([]string{parts[1] + "Repository", parts[1] + "Repo", parts[1] + "Image", parts[1] + "Name"}, keys...)
	}
	marked, isMarked := r.marked[f.marker.whole()]
	if !isMarked { // name is the last resort: it may name an environment variable, or the image that newName replaces
		keys = append(keys, "name")
	}
	for _, key := range keys {
		if repository := sibling(key); repository != "" {
			return strings.TrimPrefix(textAt(r.siblings[f.parent]["registry"].value)+"/"+repository, "/")
		}
	}
	return marked
}

var prefixedVersion = regexp.MustCompile(`^(.+)(?:Tag|Digest)$`)

// sameRepository reports whether two names refer to the same repository, or either is unknown. Flux writes a name
// as the policy spells it, so nginx may have become docker.io/library/nginx.
func sameRepository(a, b string) bool {
	if a == b || a == "" || b == "" {
		return true
	}
	x, errX := name.NewRepository(a)
	y, errY := name.NewRepository(b)
	return errX == nil && errY == nil && x.Name() == y.Name()
}
