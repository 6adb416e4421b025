package armtemplate

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// ARM's limits.
const (
	maxRequestSize      = 4 << 20
	maxResourceSize     = 1 << 20
	maxExpressionLength = 24576
)

var maxEntries = map[string]int{"parameters": 256, "variables": 512, "resources": 800, "outputs": 64}

// The agent's own limits.
const (
	// maxFileSize leaves room for comments and indentation, which are not sent.
	maxFileSize     = 16 << 20
	maxFiles        = 1000
	maxNestingDepth = 20
	// maxNameLength limits the work of finding a name's line and of suggesting a similar name.
	maxNameLength = 255
)

func checkLimits(d document, body json.RawMessage) problem.List {
	if len(body) > maxRequestSize {
		return problem.List{d.problemAt(nil, "the template is larger than ARM's limit of 4 MB; split it")}
	}
	problems := checkCounts(d, body, 0)
	for _, text := range texts(tree(body)) {
		if isExpression(text) && utf8.RuneCountInString(text) > maxExpressionLength {
			return append(problems, d.at(strings.Index(d.text, text[:20]), "an expression is longer than ARM's limit of 24,576 characters; move parts of it into variables"))
		}
	}
	return problems
}

func isExpression(text string) bool {
	return strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "[[") && strings.HasSuffix(text, "]")
}

// checkCounts also checks nested templates, because each has the same limits.
func checkCounts(d document, template json.RawMessage, depth int) (problems problem.List) {
	if depth > maxNestingDepth {
		return problem.List{d.problemAt(nil, "templates are nested more than %d deep; flatten them", maxNestingDepth)}
	}
	var sections map[string]json.RawMessage
	_ = json.Unmarshal(template, &sections) // ARM reports a wrong shape
	for _, section := range sorted(maxEntries) {
		if count := len(entries(sections[section])); count > maxEntries[section] {
			problems = append(problems, d.problemAt([]string{section}, "%d %s exceed ARM's limit of %d; split the template", count, section, maxEntries[section]))
		}
	}
	for _, raw := range entries(sections["resources"]) {
		var resource struct {
			Name, Type string
			Properties struct{ Template json.RawMessage }
		}
		_ = json.Unmarshal(raw, &resource)
		if strings.EqualFold(resource.Type, "Microsoft.Resources/deployments") {
			problems = append(problems, checkCounts(d, resource.Properties.Template, depth+1)...)
		} else if len(raw) > maxResourceSize {
			problems = append(problems, d.problemAt([]string{"resources"}, "the resource %.80s is larger than ARM's limit of 1 MB; make it smaller", resource.Name))
		}
	}
	return problems
}

// entries returns the items of an array or an object: language version 2.0 keys resources by name.
func entries(raw json.RawMessage) (items []json.RawMessage) {
	if json.Unmarshal(raw, &items) == nil {
		return items
	}
	var byName map[string]json.RawMessage
	if json.Unmarshal(raw, &byName) == nil {
		for _, name := range sorted(byName) {
			items = append(items, byName[name])
		}
	}
	return items
}
