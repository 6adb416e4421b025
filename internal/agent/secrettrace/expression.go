package secrettrace

import (
	"regexp"
	"slices"
	"strings"
)

// Evaluating a part of a template returns its JSON value. Each expression whose result only ARM can compute is
// replaced by one of these two types.
type (
	// computed is a result that contains no secret.
	computed struct{}
	// secret is a result that may contain a secret.
	secret struct {
		// whole is true if the result certainly contains the complete value of a secure string.
		whole bool
		// opaque is true if the agent does not know the value, because ARM fetches it or a function transforms it.
		opaque bool
	}
)

const (
	// accessor is .name or [index].
	accessor = `\.\w+|\[[^\[\]]*\]`
	// lookup is parameters('name') or variables('name'), with any accessors after it.
	lookup = `\b(parameters|variables)\(\s*'([^']*)'\s*\)((?:` + accessor + `)*)`
)

var (
	accessors     = regexp.MustCompile(accessor)
	lookups       = regexp.MustCompile(`(?i)` + lookup)
	onlyLookup    = regexp.MustCompile(`(?i)^\[\s*` + lookup + `\s*\]$`)
	dynamicLookup = regexp.MustCompile(`(?i)\b(parameters|variables)\(\s*[^'\s]`)
	moduleOutputs = regexp.MustCompile(`(?i)\.outputs\.(\w+)`)
	quotedText    = regexp.MustCompile(`'[^']*'`)
	functionCalls = regexp.MustCompile(`(\w+)\s*\(`)

	// These functions do not transform their arguments. The result of a joining function always contains its
	// arguments, and the result of a pass-through function may contain them.
	joining     = []string{"parameters", "variables", "concat", "format"}
	passThrough = []string{"if", "empty", "not", "equals", "coalesce", "null", "tryget", "createarray", "createobject", "union", "copyindex"}
)

func isExpression(text string) bool {
	return strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && !strings.HasPrefix(text, "[[")
}

// evaluate follows secrets through any part of a template.
func (s *scope) evaluate(part any) any {
	switch part := part.(type) {
	case map[string]any:
		return s.evaluateObject(part)
	case []any:
		items := make([]any, len(part))
		for i, item := range part {
			items[i] = s.evaluate(item)
		}
		return items
	case string:
		if isExpression(part) {
			return s.evaluateExpression(part)
		}
	}
	return part
}

func (s *scope) evaluateObject(object map[string]any) any {
	result := map[string]any{}
	var underComputedKeys []any
	for key, value := range withLoopsAsLists(object) {
		if !isExpression(key) {
			result[strings.ToLower(key)] = s.evaluate(value)
			continue
		}
		s.noteName(key)
		underComputedKeys = append(underComputedKeys, s.evaluate(key), s.evaluate(value))
	}
	found, isSecret := s.secretIn(underComputedKeys)
	if isSecret {
		return found
	}
	return result
}

// withLoopsAsLists replaces each copy loop in an object with a one-item list under the loop's name.
func withLoopsAsLists(object map[string]any) map[string]any {
	result := map[string]any{}
	for key, value := range object {
		result[key] = value
		loops, isList := value.([]any)
		if !isList || !strings.EqualFold(key, "copy") {
			continue
		}
		for _, loop := range loops {
			name, isNamed := member(loop, "name").(string)
			if isNamed {
				result[name] = []any{member(loop, "input")}
				delete(result, key)
			}
		}
	}
	return result
}

// evaluateExpression keeps the structure of a plain parameter or variable lookup, so that only the secret items of
// a list that is passed to a module count as secret. Any other result is secret if any of its inputs is.
func (s *scope) evaluateExpression(text string) any {
	only := onlyLookup.FindStringSubmatch(text)
	if only != nil && !strings.Contains(only[3], "[") {
		values := s.lookUp(only[1], only[2], only[3])
		if len(values) == 1 {
			return values[0]
		}
	}

	var inputs []any
	for _, match := range lookups.FindAllStringSubmatch(text, -1) {
		inputs = append(inputs, s.lookUp(match[1], match[2], match[3])...)
	}
	if dynamicLookup.MatchString(text) {
		inputs = append(inputs, s.allParameters()...)
	}
	for _, match := range moduleOutputs.FindAllStringSubmatch(text, -1) {
		if s.secretOutputs[strings.ToLower(match[1])] {
			inputs = append(inputs, secret{opaque: true})
		}
	}
	result, isSecret := s.secretIn(inputs)
	for _, call := range functionCalls.FindAllStringSubmatch(quotedText.ReplaceAllString(text, "''"), -1) {
		function := strings.ToLower(call[1])
		switch {
		case strings.HasPrefix(function, "list"): // listKeys, listSecrets and the like
			return secret{opaque: true}
		case slices.Contains(joining, function):
		case slices.Contains(passThrough, function):
			result.whole = false
		default:
			result = secret{opaque: true}
		}
	}
	if !isSecret {
		return computed{}
	}
	return result
}

// lookUp returns the values that a parameter or a variable may have after some accessors.
func (s *scope) lookUp(function, name, path string) []any {
	values := []any{s.named(strings.ToLower(function), strings.ToLower(name))}
	for _, step := range accessors.FindAllString(path, -1) {
		var inner []any
		for _, value := range values {
			inner = append(inner, access(value, step)...)
		}
		if !s.spend(len(inner)) {
			return nil
		}
		values = inner
	}
	return values
}

// access returns the member that a .name step selects. For an [index] step, which is not evaluated, it returns all members.
func access(value any, step string) []any {
	name, isName := strings.CutPrefix(step, ".")
	switch value := value.(type) {
	case secret:
		return []any{secret{opaque: value.opaque}}
	case map[string]any:
		if isName {
			return []any{member(value, name)}
		}
		return members(value)
	case []any:
		return value
	}
	return []any{computed{}}
}

// secretIn combines all the secrets in an evaluated value into one.
func (t *tracer) secretIn(value any) (sum secret, found bool) {
	if !t.spend(1) {
		return sum, false
	}
	leaf, isSecret := value.(secret)
	if isSecret {
		return leaf, true
	}
	for _, inner := range members(value) {
		part, isSecret := t.secretIn(inner)
		sum = secret{whole: sum.whole || part.whole, opaque: sum.opaque || part.opaque}
		found = found || isSecret
	}
	return sum, found
}
