package secrettrace

import (
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// scope is a template, or a module, with the values of its parameters.
type scope struct {
	*tracer
	template any
	// given holds the evaluated entries of the deployment's parameters: each has a value or a reference.
	given any
	// known holds the parameters and variables that have been evaluated.
	known map[string]any
}

func (t *tracer) newScope(template, given any) *scope {
	return &scope{t, template, given, map[string]any{}}
}

// named evaluates a parameter or a variable, and caches the result.
func (s *scope) named(function, name string) any {
	key := function + " " + name
	value, isKnown := s.known[key]
	if isKnown {
		return value
	}
	s.known[key] = computed{} // ends the recursion for one that refers to itself, which ARM rejects
	if function == "parameters" {
		s.known[key] = s.parameter(name)
	} else {
		variables, _ := member(s.template, "variables").(map[string]any)
		s.known[key] = s.evaluate(member(withLoopsAsLists(variables), name))
	}
	return s.known[key]
}

func (s *scope) parameter(name string) any {
	entry, declaration := member(s.given, name), member(s.template, "parameters", name)
	_, allAreSecret := s.given.(secret)
	if allAreSecret {
		return secret{opaque: true}
	}
	_, isSecret := entry.(secret)
	if isSecret {
		return entry
	}
	if member(entry, "reference") != nil {
		return secret{whole: true, opaque: true}
	}
	value := member(entry, "value")
	if entry == nil {
		value = s.evaluate(member(declaration, "defaultValue"))
	}
	_, holdsSecret := s.secretIn(value)
	isSecure := strings.HasPrefix(lowerText(member(declaration, "type")), "secure")
	isEmpty := (value == nil && entry == nil) || value == ""
	if isSecure && !holdsSecret && !isEmpty { // such as a default of newGuid(), or a module's own secret
		return secret{opaque: true}
	}
	return value
}

func (s *scope) allParameters() []any {
	var values []any
	for _, name := range keysOf(member(s.template, "parameters")) {
		values = append(values, s.named("parameters", strings.ToLower(name)))
	}
	return values
}

// withSecrets puts a secret wherever armtemplate has masked the value of a secure parameter.
func withSecrets(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = withSecrets(inner)
		}
	case []any:
		for i, inner := range value {
			value[i] = withSecrets(inner)
		}
	case string:
		if value == redact.Masked {
			return secret{whole: true}
		}
	}
	return value
}
