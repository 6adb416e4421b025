package armtemplate

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Deployment is what is sent to ARM. It marshals with its secrets masked.
type Deployment struct {
	// Name follows from the file's name and the masked content.
	Name string
	// Source is the template's.
	Source string
	// Subscription says that the scope is the subscription, and not the resource group.
	Subscription bool
	Properties   Properties
	// Missing are the parameters that ARM would want a value for.
	Missing problem.List
	// Warnings are what may go wrong later.
	Warnings problem.List

	masked  Properties
	secrets []string
}

// Properties are the body of a deployment.
type Properties struct {
	Mode       string               `json:"mode"`
	Template   json.RawMessage      `json:"template"`
	Parameters map[string]Parameter `json:"parameters"`
}

// Given is a value from outside the repository, as text. Unless the parameter is a string, that is JSON.
type Given struct {
	Text string
	// Secret restricts it to secure parameters: ARM shows any other in its history.
	Secret bool
}

// Bind makes the deployments. A given value goes to each template that declares its name, in place of
// the parameter file's.
func Bind(templates []*Template, given map[string]Given) ([]*Deployment, error) {
	var deployments []*Deployment
	var problems problem.List
	for _, t := range templates {
		d, err := t.bind(given)
		problems.Include(nil, err)
		deployments = append(deployments, d)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return deployments, nil
}

func (t *Template) bind(given map[string]Given) (*Deployment, error) {
	d := &Deployment{Source: t.Source, Subscription: t.subscription, Properties: Properties{"Incremental", t.body, maps.Clone(t.values)}}
	var problems problem.List
	for _, name := range sorted(given) {
		if spelling, declared := t.declared(name); declared {
			value, mistake := given[name].as(t.declarations.resolve(t.declarations.Parameters[spelling]).Type)
			if d.Properties.Parameters[spelling] = (Parameter{Value: value}); mistake != "" {
				problems = append(problems, t.document.about([]string{"parameters", spelling}, "the agent's value for %s %s", spelling, mistake))
			}
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	if len(encode(d.Properties)) > largestRequest {
		return nil, problem.List{t.document.about(nil, "with its parameters, the template is larger than ARM's limit of 4 MB; split it")}
	}
	d.Missing, d.Warnings = t.missing(d.Properties.Parameters), t.fixedSuffixes(d.Properties.Parameters)
	d.masked, d.secrets = t.declarations.mask(d.Properties)
	canonical := encode(tree(encode(d.masked)))
	d.Name = fmt.Sprintf("%.50s-%.6x", notInName.ReplaceAllString(stem(path.Base(t.Source)), "-"), sha256.Sum256(canonical))
	return d, nil
}

var notInName = regexp.MustCompile(`[^\w.()-]+`)

func (g Given) as(kind string) (value json.RawMessage, mistake string) {
	text := strings.TrimSpace(g.Text)
	if kind == "bool" {
		text = strings.ToLower(text)
	}
	shape, known := shapes[kind]
	switch {
	case g.Secret && !isSecure(kind):
		return nil, "is a secret, which ARM would show in its history; make the parameter a securestring or a secureObject"
	case !known:
		return encode(g.Text), ""
	case !json.Valid([]byte(text)) || !shape.MatchString(text):
		return nil, fmt.Sprintf("is not of the type %s; give it as JSON", kind)
	}
	return compact([]byte(text)), ""
}

var shapes = map[string]*regexp.Regexp{
	"int": regexp.MustCompile(`^-?\d+$`), "bool": regexp.MustCompile(`^(true|false)$`),
	"array": regexp.MustCompile(`^\[`), "object": regexp.MustCompile(`^\{`), "secureobject": regexp.MustCompile(`^\{`),
}

func (t *Template) missing(values map[string]Parameter) (problems problem.List) {
	for _, name := range sorted(t.declarations.Parameters) {
		declared := t.declarations.Parameters[name]
		value, given := values[name]
		optional := t.declarations.resolve(declared).Nullable || declared != nil && declared.DefaultValue != nil
		blank := given && len(value.Value)+len(value.Reference) == 0 // perhaps a misspelt key, which a default would hide
		if blank || !optional && (!given || string(value.Value) == "null") {
			problems = append(problems, t.document.about([]string{"parameters", name},
				"the parameter %s has no value; give it in a parameter file, or with --parameter", name))
		}
	}
	return problems
}

var revisionSuffix = regexp.MustCompile(`"revisionSuffix":"(?:[^"\[]|\[parameters\('(\w+)'\)\]")`)

func (t *Template) fixedSuffixes(values map[string]Parameter) problem.List {
	for _, match := range revisionSuffix.FindAllSubmatch(t.body, -1) {
		if value, _ := tree(values[string(match[1])].Value).(string); match[1] == nil || value != "" {
			return problem.List{t.document.about([]string{"revisionSuffix"},
				"a revisionSuffix can be used only once, so a revert or the correction of drift will fail; leave it out")}
		}
	}
	return nil
}

// MarshalJSON gives the name and the properties, with secure parameters masked.
func (d *Deployment) MarshalJSON() ([]byte, error) {
	return encode(struct {
		Name       string     `json:"name"`
		Properties Properties `json:"properties"`
	}{d.Name, d.masked}), nil
}
