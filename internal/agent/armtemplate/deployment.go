package armtemplate

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Deployment is what is sent to ARM. It marshals with its secrets masked.
type Deployment struct {
	// Name is derived from the file's name and a hash of the masked content.
	Name string
	// Source is the template's path.
	Source string
	// Subscription is true if the scope is the subscription, and false if it is the resource group.
	Subscription bool
	Properties   Properties
	// Missing has a problem for each required parameter that has no value.
	Missing problem.List
	// Warnings are problems that do not block this deployment, but may make a later one fail.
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

// Override is a parameter's value from outside the repository. Its text is JSON, unless the parameter is a string.
type Override struct {
	Text string
	// Secret restricts the value to secure parameters, because ARM shows any other in its deployment history.
	Secret bool
}

// Bind returns a deployment for each template. An override applies to each template that declares a parameter of
// its name, and replaces the value in the parameter file.
func Bind(templates []*Template, overrides map[string]Override) ([]*Deployment, error) {
	var deployments []*Deployment
	var problems problem.List
	for _, t := range templates {
		d, err := t.bind(overrides)
		problems.Include(nil, err)
		deployments = append(deployments, d)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return deployments, nil
}

func (t *Template) bind(overrides map[string]Override) (*Deployment, error) {
	d := &Deployment{Source: t.Source, Subscription: t.subscription, Properties: Properties{"Incremental", t.body, maps.Clone(t.values)}}
	var problems problem.List
	for _, name := range sorted(overrides) {
		spelling, declared := t.declared(name)
		if !declared {
			continue
		}
		kind := t.declarations.resolve(t.declarations.Parameters[spelling]).Type
		value, err := overrides[name].convertTo(kind)
		if err != nil {
			problems = append(problems, t.document.problemAt([]string{"parameters", spelling}, "the agent's value for %s %v", spelling, err))
			continue
		}
		d.Properties.Parameters[spelling] = Parameter{Value: value}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	if len(encode(d.Properties)) > maxRequestSize {
		return nil, problem.List{t.document.problemAt(nil, "with its parameters, the template is larger than ARM's limit of 4 MB; split it")}
	}
	d.Missing = t.missing(d.Properties.Parameters)
	d.Warnings = t.fixedSuffixes(d.Properties.Parameters)
	d.masked, d.secrets = t.declarations.mask(d.Properties)
	canonical := encode(tree(encode(d.masked)))
	d.Name = fmt.Sprintf("%.50s-%.6x", notInName.ReplaceAllString(stem(path.Base(t.Source)), "-"), sha256.Sum256(canonical))
	return d, nil
}

var notInName = regexp.MustCompile(`[^\w.()-]+`)

// convertTo returns the value as JSON of a parameter's type. Its error continues a sentence about the value.
func (o Override) convertTo(kind string) (json.RawMessage, error) {
	text := strings.TrimSpace(o.Text)
	if kind == "bool" {
		text = strings.ToLower(text)
	}
	shape, known := shapes[kind]
	switch {
	case o.Secret && !isSecure(kind):
		return nil, errors.New("is a secret, which ARM would show in its deployment history; make the parameter a securestring or a secureObject")
	case !known:
		return encode(o.Text), nil
	case !json.Valid([]byte(text)) || !shape.MatchString(text):
		return nil, fmt.Errorf("is not of the type %s; give it as JSON", kind)
	}
	return compact([]byte(text)), nil
}

var shapes = map[string]*regexp.Regexp{
	"int": regexp.MustCompile(`^-?\d+$`), "bool": regexp.MustCompile(`^(true|false)$`),
	"array": regexp.MustCompile(`^\[`), "object": regexp.MustCompile(`^\{`), "secureobject": regexp.MustCompile(`^\{`),
}

func (t *Template) missing(values map[string]Parameter) (problems problem.List) {
	for _, name := range sorted(t.declarations.Parameters) {
		declared := t.declarations.Parameters[name]
		value, given := values[name]
		hasDefault := declared != nil && declared.DefaultValue != nil
		optional := hasDefault || t.declarations.resolve(declared).Nullable
		unset := !given || string(value.Value) == "null"
		blank := given && len(value.Value)+len(value.Reference) == 0 // perhaps a misspelt key, which a default would hide
		if blank || (unset && !optional) {
			problems = append(problems, t.document.problemAt([]string{"parameters", name},
				"the parameter %s has no value; give it in a parameter file, or with --parameter", name))
		}
	}
	return problems
}

var revisionSuffix = regexp.MustCompile(`"revisionSuffix":"(?:[^"\[]|\[parameters\('(\w+)'\)\]")`)

// fixedSuffixes warns about a revisionSuffix that is a literal, or a parameter that has a value.
func (t *Template) fixedSuffixes(values map[string]Parameter) problem.List {
	for _, match := range revisionSuffix.FindAllSubmatch(t.body, -1) {
		isLiteral := match[1] == nil
		value, _ := tree(values[string(match[1])].Value).(string)
		if isLiteral || value != "" {
			return problem.List{t.document.problemAt([]string{"revisionSuffix"},
				"a revisionSuffix can be used only once, so a revert or the correction of drift will fail; leave it out")}
		}
	}
	return nil
}

// MarshalJSON returns the name and the properties, with secure parameters masked.
func (d *Deployment) MarshalJSON() ([]byte, error) {
	return encode(struct {
		Name       string     `json:"name"`
		Properties Properties `json:"properties"`
	}{d.Name, d.masked}), nil
}
