package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Uses says where secrets go in a cluster's manifests. It holds no secret, so it can be stored, and it
// also finds a secret that has since been changed, or that the reader does not have.
type Uses struct {
	// Names are the objects that are named after a secret, such as "ConfigMap default/cfg-[secret]".
	Names []string `json:"names,omitempty"`
	// Expressions are the substitutions that derive other text from a secret, such as "${token:2:4}".
	Expressions []string `json:"expressions,omitempty"`
}

// With returns the uses of both.
func (u Uses) With(other Uses) Uses {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Uses{union(u.Names, other.Names), union(u.Expressions, other.Expressions)}
}

// MaskNames masks the names of those objects in a message, and the names that Kubernetes derives from them.
func (u Uses) MaskNames(text string) string {
	for _, object := range u.Names {
		kind, name, _ := strings.Cut(object, " ")
		withKind := regexp.MustCompile(`\b(` + regexp.QuoteMeta(kind) + `[ /])` + wildcards(name, nameCharacters) + `([^\w-]|$)`)
		text = withKind.ReplaceAllString(text, "${1}"+literal(name)+"${2}")
		for part := range strings.SplitSeq(name, "/") {
			// Without its kind, a name can be told from other words only by its fixed text.
			if strings.Contains(part, Masked) && strings.Trim(strings.ReplaceAll(part, Masked, ""), ".-") != "" {
				text = regexp.MustCompile(`(^|[^\w-])`+wildcards(part, nameCharacters)).ReplaceAllString(text, "${1}"+literal(part))
			}
		}
	}
	return text
}

// nameCharacters does not take the full stop that may end a sentence.
const nameCharacters = `[\w.-]*\w`

// Matches reports whether a text is a pattern with any text in place of each Masked.
func Matches(pattern, text string) bool {
	if !strings.Contains(pattern, Masked) {
		return pattern == text
	}
	return regexp.MustCompile("^" + wildcards(pattern, ".*") + "$").MatchString(text)
}

func wildcards(pattern, wildcard string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), regexp.QuoteMeta(Masked), wildcard)
}

func literal(replacement string) string { return strings.ReplaceAll(replacement, "$", "$$") }
