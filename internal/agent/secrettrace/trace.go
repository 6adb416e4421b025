package secrettrace

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// maxSteps limits the work on a template whose variables expand exponentially.
const maxSteps = 5_000_000

// Trace records where one deployment writes secrets. It is conservative: a result counts as a secret if any of
// its inputs is one.
type Trace struct {
	// Places are the properties that get a secret.
	Places Places
	// InNames are the expressions that put a secret into a resource's name or into a key.
	InNames []string

	// opaque is true if the deployment writes a secret whose value the agent does not know.
	opaque bool
	// literals are the strings that appear in the files, other than secrets.
	literals map[string]bool
}

// tracer is what the scopes of one deployment share.
type tracer struct {
	Trace
	// secretOutputs are the names of the outputs, of any module, that hold a secret.
	secretOutputs map[string]bool
	steps         int
}

// Follow traces the secure parameters of a deployment, its references to Key Vault, and the results of
// functions such as listKeys, through variables and modules.
func Follow(d *armtemplate.Deployment) Trace {
	var masked any
	encoded, _ := d.MarshalJSON() // it never returns an error
	_ = json.Unmarshal(encoded, &masked)
	properties := withSecrets(member(masked, "properties"))

	t := &tracer{secretOutputs: map[string]bool{}}
	// A module's output can be used before the module is declared, so repeat until no new secret output is found.
	for outputs := -1; outputs != len(t.secretOutputs); {
		outputs = len(t.secretOutputs)
		template := member(properties, "template")
		t.newScope(template, member(properties, "parameters")).traceResources(template)
	}
	if t.steps > maxSteps {
		t.Places = Places{{}} // matches every property
		t.opaque = true
	}
	t.Places = t.Places.With(nil)
	t.InNames = slices.Compact(slices.Sorted(slices.Values(t.InNames)))
	t.literals = map[string]bool{}
	t.noteLiterals(properties)
	return t.Trace
}

// IsLiteral reports whether a string appears verbatim in the deployment's files, and so is not a secret.
func (t Trace) IsLiteral(text string) bool { return t.literals[text] }

var quotation = regexp.MustCompile(`\B'.*?'\B|"[^"]*"`)

// MaskQuotations masks the quoted strings in a message from ARM, except those that appear in the files. It does so
// only if the deployment writes a secret whose value the agent does not know, and so cannot search for.
func (t Trace) MaskQuotations(message string) string {
	if !t.opaque {
		return message
	}
	return quotation.ReplaceAllStringFunc(message, func(quoted string) string {
		if t.IsLiteral(quoted[1 : len(quoted)-1]) {
			return quoted
		}
		return redact.Masked
	})
}

// spend counts work, and returns false once maxSteps is exceeded.
func (t *tracer) spend(steps int) bool {
	t.steps += steps
	return t.steps <= maxSteps
}

func (t *tracer) noteLiterals(value any) {
	text, isText := value.(string)
	if isText {
		t.literals[text] = true
	}
	for _, inner := range members(value) {
		t.noteLiterals(inner)
	}
}

func (s *scope) noteName(name any) {
	found, _ := s.secretIn(s.evaluate(name))
	expression, isText := name.(string)
	if found.whole && isText {
		s.InNames = append(s.InNames, expression)
	}
}

// traceResources traces the resources of a template, or the child resources of a resource.
func (s *scope) traceResources(parent any) {
	for _, resource := range members(member(parent, "resources")) {
		if member(resource, "existing") == true {
			continue
		}
		s.noteName(member(resource, "name"))
		if lowerText(member(resource, "type")) == "microsoft.resources/deployments" {
			s.traceModule(member(resource, "properties"))
			continue
		}
		place := Place{Type: s.lastSegment(member(resource, "type")), Name: s.lastSegment(member(resource, "name"))}
		for _, key := range keysOf(resource) {
			key = strings.ToLower(key)
			if !slices.Contains([]string{"resources", "name", "condition", "copy", "dependson"}, key) {
				place.Path = key
				s.notePlaces(place, s.evaluate(member(resource, key)))
			}
		}
		s.traceResources(resource)
	}
}

// lastSegment returns the last segment of a type or a name, or "" if only ARM can compute it.
func (s *scope) lastSegment(part any) string {
	text := strings.TrimSuffix(lowerText(s.evaluate(part)), "/")
	return text[strings.LastIndex(text, "/")+1:]
}

func (s *scope) traceModule(properties any) {
	template := member(properties, "template")
	given := s.evaluate(member(properties, "parameters"))
	if template == nil { // a linked template, which only ARM can read
		_, getsSecret := s.secretIn(given)
		getsReference := slices.ContainsFunc(members(given), func(entry any) bool { return member(entry, "reference") != nil })
		if getsSecret || getsReference {
			s.Places = append(s.Places, CommonPlaces()...)
			s.opaque = true
		}
		return
	}
	module := s
	isInner := lowerText(member(properties, "expressionEvaluationOptions", "scope")) == "inner"
	if isInner || member(s.template, "languageVersion") != nil {
		module = s.newScope(template, given)
	}
	module.traceResources(template)
	outputs := member(template, "outputs")
	for _, name := range keysOf(outputs) {
		_, isSecret := s.secretIn(module.evaluate(member(outputs, name)))
		if isSecret {
			s.secretOutputs[strings.ToLower(name)] = true
		}
	}
}

// notePlaces records the place of each secret in an evaluated value. The value itself is at the given place.
func (t *tracer) notePlaces(at Place, value any) {
	if !t.spend(1) {
		return
	}
	below := at
	below.Item = ""
	switch value := value.(type) {
	case secret:
		t.Places = append(t.Places, at)
		t.opaque = t.opaque || value.opaque
	case []any:
		below.Path += "." + anyStep
		for _, item := range value {
			t.notePlaces(below, item)
		}
	case map[string]any:
		for _, key := range keysOf(value) {
			below.Path = at.Path + "." + strings.ToLower(key)
			below.Item = ""
			if strings.EqualFold(key, "value") && strings.HasSuffix(at.Path, anyStep) {
				below.Item = lowerText(member(value, "name"))
			}
			t.notePlaces(below, value[key])
		}
	}
}
