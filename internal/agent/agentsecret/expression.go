package agentsecret

import (
	"regexp"
	"slices"
	"strings"
)

// Evaluating a part of a template gives its JSON, with one of the following in place of each expression
// whose result only ARM knows.
type (
	// computed is a result that holds no secret.
	computed struct{}
	// secret is a result that may hold one.
	secret struct {
		// whole says that it certainly holds the text of a secure string.
		whole bool
		// disguised says that the agent does not know its text: ARM fetched it, or a function changed it.
		disguised bool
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

	// joining functions put their arguments into their result, and carrying ones may. Neither changes their text.
	joining  = []string{"parameters", "variables", "concat", "format"}
	carrying = []string{"if", "empty", "not", "equals", "coalesce", "null", "tryget", "createarray", "createobject", "union", "copyindex"}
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

// withLoopsAsLists gives each copy loop of an object as a list of one item, under the loop's name.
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

// evaluateExpression passes a parameter or a variable on with its structure, so that a list of variables
// that is handed to a module is secret only in parts. Any other result is secret if any input is.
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
			inputs = append(inputs, secret{disguised: true})
		}
	}
	result, isSecret := s.secretIn(inputs)
	for _, call := range functionCalls.FindAllStringSubmatch(quotedText.ReplaceAllString(text, "''"), -1) {
		function := strings.ToLower(call[1])
		switch {
		case strings.HasPrefix(function, "list"): // listKeys, listSecrets and the like
			return secret{disguised: true}
		case slices.Contains(joining, function):
		case slices.Contains(carrying, function):
			result.whole = false
		default:
			result = secret{disguised: true}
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

// access returns a member by its name, or all members for an index, which is not evaluated.
func access(value any, step string) []any {
	name, isName := strings.CutPrefix(step, ".")
	switch value := value.(type) {
	case secret:
		return []any{secret{disguised: value.disguised}}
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

// secretIn sums up the secrets anywhere in an evaluated value.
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
		sum = secret{whole: sum.whole || part.whole, disguised: sum.disguised || part.disguised}
		found = found || isSecret
	}
	return sum, found
}
