package armtemplate

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// ARM's limits.
const (
	largestRequest    = 4 << 20
	largestResource   = 1 << 20
	longestExpression = 24576
)

var mostEntries = map[string]int{"parameters": 256, "variables": 512, "resources": 800, "outputs": 64}

// Ours.
const (
	// largestFile leaves room for comments and indentation, which are not sent.
	largestFile    = 16 << 20
	mostFiles      = 1000
	deepestModules = 20
	// longestName bounds the work of finding a name's line, and one like it.
	longestName = 255
)

func checkLimits(d document, body json.RawMessage) problem.List {
	if len(body) > largestRequest {
		return problem.List{d.about(nil, "the template is larger than ARM's limit of 4 MB; split it")}
	}
	problems := checkCounts(d, body, 0)
	for _, text := range texts(tree(body)) {
		if isExpression(text) && utf8.RuneCountInString(text) > longestExpression {
			return append(problems, d.at(strings.Index(d.text, text[:20]), "an expression is longer than ARM's limit of 24,576 characters; move parts of it into variables"))
		}
	}
	return problems
}

func isExpression(text string) bool {
	return strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "[[") && strings.HasSuffix(text, "]")
}

// checkCounts goes into nested templates too, since each has the same limits.
func checkCounts(d document, template json.RawMessage, depth int) (problems problem.List) {
	if depth > deepestModules {
		return problem.List{d.about(nil, "templates are nested more than %d deep; flatten them", deepestModules)}
	}
	var sections map[string]json.RawMessage
	_ = json.Unmarshal(template, &sections) // ARM judges the shape
	for _, section := range sorted(mostEntries) {
		if count := len(entries(sections[section])); count > mostEntries[section] {
			problems = append(problems, d.about([]string{section}, "%d %s are past ARM's limit of %d; split the template", count, section, mostEntries[section]))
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
		} else if len(raw) > largestResource {
			problems = append(problems, d.about([]string{"resources"}, "the resource %.80s is larger than ARM's limit of 1 MB; make it smaller", resource.Name))
		}
	}
	return problems
}

// entries returns the items of an array or an object: language version 2.0 keys resources by name.
func entries(raw json.RawMessage) (items []json.RawMessage) {
	var byName map[string]json.RawMessage
	if json.Unmarshal(raw, &items) != nil && json.Unmarshal(raw, &byName) == nil {
		for _, name := range sorted(byName) {
			items = append(items, byName[name])
		}
	}
	return items
}
