// Package armtemplate turns a folder of ARM templates and Bicep files into ARM deployments. It sends nothing to
// ARM. Every error in the files matches problem.ErrInvalid.
package armtemplate

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Template is a template with the values of its parameter file. It is not changed after Load.
type Template struct {
	// Source is the path, from the root, of the template or of its .bicepparam file.
	Source string

	document     document
	body         json.RawMessage
	declarations declarations
	subscription bool
	values       map[string]Parameter
}

// Parameter is a value, or a reference to a Key Vault secret that ARM reads itself.
type Parameter struct {
	Value     json.RawMessage `json:"value,omitempty"`
	Reference json.RawMessage `json:"reference,omitempty"`
}

// declarations are the parts of a template that say which parameters it takes.
type declarations struct {
	Parameters  map[string]*declaration
	Definitions map[string]*declaration
}

type declaration struct {
	Type         string
	Ref          string `json:"$ref"`
	Nullable     bool
	DefaultValue json.RawMessage
	Properties   map[string]*declaration
	// Items and AdditionalProperties may be booleans too.
	Items, AdditionalProperties json.RawMessage
	PrefixItems                 []*declaration
	Discriminator               struct {
		PropertyName string
		Mapping      map[string]*declaration
	}
}

// schemaOf returns the file name in $schema, in lower case. It accepts any valid JSON.
func schemaOf(d document) (schema string, looksLikeTemplate bool) {
	var top struct {
		Schema                    string `json:"$schema"`
		ContentVersion, Resources json.RawMessage
	}
	_ = json.Unmarshal([]byte(d.text), &top) // other JSON may have any shape
	address, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(top.Schema)), "#")
	// A template with a typo in $schema must not be skipped as unrelated JSON, or its apps would be pruned.
	hasARMMarker := top.ContentVersion != nil || strings.Contains(address, "schema.management.azure.com")
	hasTemplateSchema := strings.HasSuffix(address, "deploymenttemplate.json")
	return path.Base(address), hasTemplateSchema || (hasARMMarker && top.Resources != nil)
}

var linksByPath = regexp.MustCompile(`"templateLink":\{[^{}]*"relativePath":`)

func newTemplate(source string, d document, parameters *document) (*Template, error) {
	t := &Template{Source: source, document: d, body: compact([]byte(d.text)), values: map[string]Parameter{}}
	schema, _ := schemaOf(d)
	switch schema {
	case "deploymenttemplate.json":
	case "subscriptiondeploymenttemplate.json":
		t.subscription = true
	default:
		return nil, problem.List{d.problemAt([]string{"$schema"},
			"only a resource group or a subscription can be the scope; $schema must end in deploymentTemplate.json or subscriptionDeploymentTemplate.json")}
	}
	if err := d.decode(&t.declarations); err != nil {
		return nil, err
	}
	problems := checkLimits(d, t.body)
	if linksByPath.Match(t.body) {
		problems = append(problems, d.problemAt([]string{"relativePath"}, "ARM cannot fetch a linked template from Git; nest it, or make it a Bicep module"))
	}
	if parameters != nil && len(problems) == 0 {
		problems.Include(nil, t.readParameterFile(*parameters))
	}
	return t, problems.Err()
}

// declared finds a parameter as ARM does, whatever the letter case.
func (t *Template) declared(name string) (spelling string, found bool) {
	for spelling := range t.declarations.Parameters {
		if strings.EqualFold(spelling, name) {
			return spelling, true
		}
	}
	return "", false
}

func readValues(d document) (map[string]Parameter, error) {
	var file struct{ Parameters map[string]Parameter }
	if err := d.decode(&file); err != nil {
		return file.Parameters, err
	}
	if file.Parameters != nil {
		return file.Parameters, nil
	}
	if schema, _ := schemaOf(d); schema != "deploymentparameters.json" {
		err := d.decode(&file.Parameters) // the Azure CLI also accepts the inner object on its own
		return file.Parameters, err
	}
	top, _ := tree([]byte(d.text)).(map[string]any)
	for _, key := range sorted(top) {
		if !slices.Contains([]string{"$schema", "contentversion", "metadata", "parameters"}, strings.ToLower(key)) {
			return nil, problem.List{d.problemAt([]string{key}, `there is no "parameters", so %.80q would be ignored; put the values under "parameters"`, key)}
		}
	}
	return nil, nil
}

func (t *Template) readParameterFile(d document) error {
	values, err := readValues(d)
	if limit := maxEntries["parameters"]; len(values) > limit {
		return problem.List{d.problemAt([]string{"parameters"}, "%d parameters exceed ARM's limit of %d; split the template", len(values), limit)}
	}
	if err != nil {
		return err
	}
	var problems problem.List
	for _, name := range sorted(values) {
		value := values[name]
		place := []string{"parameters", name}
		spelling, declared := t.declared(name)
		_, twice := t.values[spelling]
		switch {
		case !declared:
			name = fmt.Sprintf("%.*s", maxNameLength, name)
			problems = append(problems, d.problemAt(place, "%s has no parameter %q; %s", t.document.name, name, problem.Suggest(name, sorted(t.declarations.Parameters))))
		case twice:
			problems = append(problems, d.problemAt(place, "the parameter %s is given twice, since ARM ignores letter case; keep one", name))
		case value.Value != nil && value.Reference != nil:
			problems = append(problems, d.problemAt(place, `the parameter %s has both "value" and "reference"; keep one`, name))
		default:
			t.values[spelling] = Parameter{compact(value.Value), compact(value.Reference)}
		}
	}
	return problems.Err()
}

// resolve follows references to user-defined types.
func (all declarations) resolve(d *declaration) declaration {
	var resolved declaration
	for hops := 0; d != nil && hops <= len(all.Definitions); hops++ { // the bound ends a cycle of references
		nullable := resolved.Nullable
		resolved = *d
		resolved.Type = strings.ToLower(d.Type)
		resolved.Nullable = nullable || d.Nullable
		name, below, _ := strings.Cut(strings.TrimPrefix(d.Ref, "#/definitions/"), "/")
		d = all.Definitions[name].below(below)
	}
	return resolved
}

// below follows the rest of a reference, such as properties/password.
func (d *declaration) below(pointer string) *declaration {
	step, rest, _ := strings.Cut(pointer, "/")
	switch {
	case d == nil || pointer == "":
		return d
	case step == "properties":
		name, rest, _ := strings.Cut(rest, "/")
		return d.Properties[name].below(rest)
	case step == "items":
		return nested(d.Items).below(rest)
	case step == "additionalProperties":
		return nested(d.AdditionalProperties).below(rest)
	}
	return nil
}

func nested(raw json.RawMessage) (d *declaration) {
	_ = json.Unmarshal(raw, &d) // a boolean declares nothing
	return d
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
