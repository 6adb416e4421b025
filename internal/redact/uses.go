package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Uses records where secrets are substituted into a cluster's manifests. It contains no secret, so it can be
// stored. It can also mask a secret that has since been rotated, or that the current user does not have.
type Uses struct {
	// Names are the objects that are named after a secret, such as "ConfigMap default/cfg-[secret]".
	Names []string `json:"names,omitempty"`
	// Expressions are the substitutions that derive other text from a secret, such as "${token:2:4}".
	Expressions []string `json:"expressions,omitempty"`
}

// With returns the union of two sets of uses.
func (u Uses) With(other Uses) Uses {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Uses{union(u.Names, other.Names), union(u.Expressions, other.Expressions)}
}

// MaskNames masks, in a message, the object names in u.Names and the names that Kubernetes derives from them, such
// as those of pods.
func (u Uses) MaskNames(text string) string {
	for _, object := range u.Names {
		kind, name, _ := strings.Cut(object, " ")
		withKind := regexp.MustCompile(`\b(` + regexp.QuoteMeta(kind) + `[ /])` + wildcards(name, nameCharacters) + `([^\w-]|$)`)
		text = withKind.ReplaceAllString(text, "${1}"+literal(name)+"${2}")
		for part := range strings.SplitSeq(name, "/") {
			// Without its kind, a name can be recognised only by the part of it that is not secret.
			fixedText := strings.Trim(strings.ReplaceAll(part, Masked, ""), ".-")
			if strings.Contains(part, Masked) && fixedText != "" {
				text = regexp.MustCompile(`(^|[^\w-])`+wildcards(part, nameCharacters)).ReplaceAllString(text, "${1}"+literal(part))
			}
		}
	}
	return text
}

// nameCharacters matches a name, but not a full stop after it that ends a sentence.
const nameCharacters = `[\w.-]*\w`

// Matches reports whether a text matches a pattern in which each Masked is a wildcard.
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
