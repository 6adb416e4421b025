package azure

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const specifiedVersion = "2024-03-01"

// Specification is Microsoft's OpenAPI definitions of deployments, container apps, revisions and jobs. It
// is safe for concurrent use. Nil allows everything.
type Specification struct {
	files      map[string]document
	operations []operation

	mu       sync.Mutex
	checked  int
	breaches []error
}

type operation struct {
	file, method string
	path         *regexp.Regexp
	definition   document
}

// ReadSpecification reads the definitions below a folder.
func ReadSpecification(dir string) (*Specification, error) {
	s := &Specification{files: map[string]document{}}
	placeholder := regexp.MustCompile(`\\\{\w+\\\}`)
	return s, filepath.WalkDir(dir, func(file string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(file) != ".json" || strings.Contains(file, "examples") {
			return err
		}
		data, err := os.ReadFile(file)
		var content document
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &content); err != nil {
			return err
		}
		s.files[file] = content
		for path, methods := range at(content, "paths") {
			pattern := regexp.MustCompile("(?i)^" + placeholder.ReplaceAllString(regexp.QuoteMeta(path), "[^/]+") + "$")
			for method, definition := range methods.(document) {
				if definition, isOperation := definition.(document); isOperation && specified.MatchString(path) {
					s.operations = append(s.operations, operation{file, strings.ToUpper(method), pattern, definition})
				}
			}
		}
		return nil
	})
}

var specified = regexp.MustCompile(`(?i)^/subscriptions/.*/providers/(Microsoft\.Resources/deployments|Microsoft\.App/(containerApps|jobs))/`)

// Findings returns how many requests and responses were checked, and those that broke the specification.
func (s *Specification) Findings() (checked int, breaches error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checked, errors.Join(s.breaches...)
}

// judge runs a check on the operation that a request is for.
func (s *Specification) judge(method, id string, check func(operation) error) error {
	if s == nil || !specified.MatchString(id) {
		return nil
	}
	err := errors.New("there is no such operation")
	if i := slices.IndexFunc(s.operations, func(o operation) bool { return o.method == method && o.path.MatchString(id) }); i >= 0 {
		err = check(s.operations[i])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checked++; err != nil {
		s.breaches = append(s.breaches, fmt.Errorf("%s %s: %w", method, id, err))
	}
	return err
}

// isPoll reports whether a request asks for a what-if's result. The specification does not define those URLs.
func isPoll(method, id string) bool {
	return method == http.MethodGet && strings.HasSuffix(id, "/whatif")
}

func (s *Specification) checkRequest(method, id, version string, data []byte) error {
	if isPoll(method, id) {
		return nil
	} else if version != specifiedVersion {
		return s.judge(method, id, func(operation) error { return fmt.Errorf("the API version is %q", version) })
	}
	var body any
	_ = json.Unmarshal(data, &body)
	return s.checkBody(method, id, body)
}

func (s *Specification) checkBody(method, id string, body any) error {
	return s.judge(method, id, func(o operation) error {
		parameters, _ := o.definition["parameters"].([]any)
		for _, parameter := range parameters {
			if schema, inBody := parameter.(document)["schema"].(document); inBody {
				return s.check(o.file, schema, "body", body, true)
			}
		}
		return mustBe(body == nil, "body", "given")
	})
}

func (s *Specification) checkAnswer(method, id string, status int, answer document) {
	if isPoll(method, id) {
		method = http.MethodPost
	}
	_ = s.judge(method, id, func(o operation) error {
		responses := o.definition["responses"].(document)
		response, listed := responses[fmt.Sprint(status)].(document)
		if !listed && status < http.StatusBadRequest {
			return fmt.Errorf("the status cannot be %d", status)
		} else if !listed {
			response = responses["default"].(document)
		}
		if schema, has := response["schema"].(document); has {
			return s.check(o.file, schema, "answer", clone(answer), false)
		}
		return mustBe(answer == nil || status >= http.StatusBadRequest, "answer", "given")
	})
}

// located is a schema, with the file that its references are relative to.
type located struct {
	file   string
	schema document
}

// parts returns a schema with every schema that it refers to or inherits.
func (s *Specification) parts(file string, schema document) []located {
	all := []located{{file, schema}}
	if ref, refers := schema["$ref"].(string); refers {
		other, name, _ := strings.Cut(ref, "#/definitions/")
		if other != "" {
			file = filepath.Join(filepath.Dir(file), other)
		}
		return append(all, s.parts(file, s.files[file]["definitions"].(document)[name].(document))...)
	}
	inherited, _ := schema["allOf"].([]any)
	for _, parent := range inherited {
		all = append(all, s.parts(file, parent.(document))...)
	}
	return all
}

func (s *Specification) check(file string, schema document, path string, value any, sent bool) error {
	var errs []error
	object, _ := value.(document)
	known, closed := map[string]bool{}, false
	for _, part := range s.parts(file, schema) {
		errs = append(errs, checkItself(part.schema, path, value, sent))
		properties, _ := part.schema["properties"].(document)
		closed = closed || len(properties) > 0
		for _, key := range slices.Sorted(maps.Keys(object)) {
			inner, listed := properties[key].(document)
			if !listed {
				inner, listed = part.schema["additionalProperties"].(document)
			}
			// A delta's values are specified as objects, though the specification's own example has text there.
			isChangedValue := object["propertyChangeType"] != nil && (key == "before" || key == "after")
			known[key] = known[key] || listed
			if listed && !isChangedValue {
				errs = append(errs, s.check(part.file, inner, path+"."+key, object[key], sent))
			}
		}
		if items, isArray := value.([]any); isArray && part.schema["items"] != nil {
			for _, item := range items {
				errs = append(errs, s.check(part.file, part.schema["items"].(document), path+"[]", item, sent))
			}
		}
	}
	for key := range object {
		errs = append(errs, mustBe(known[key] || !closed, path+"."+key, "given"))
	}
	return errors.Join(errs...)
}

func checkItself(schema document, path string, value any, sent bool) error {
	kinds := map[string][]any{
		"map[string]interface {}": {"object"}, "[]interface {}": {"array"}, "string": {"string"}, "bool": {"boolean"}, "float64": {"number", "integer"},
	}
	errs := []error{
		mustBe(schema["type"] == nil || slices.Contains(kinds[fmt.Sprintf("%T", value)], schema["type"]), path, fmt.Sprintf("of type %T", value)),
		mustBe(!sent || schema["readOnly"] != true, path, "sent"),
	}
	// A response may use a value outside an enum that is marked as open, as the real service does.
	open, _ := schema["x-ms-enum"].(document)
	if listed, has := schema["enum"].([]any); has && (sent || open["modelAsString"] != true) {
		errs = append(errs, mustBe(slices.Contains(listed, value), path, value))
	}
	required, _ := schema["required"].([]any)
	for _, key := range required {
		object, _ := value.(document)
		errs = append(errs, mustBe(object[key.(string)] != nil, fmt.Sprint(path, ".", key), "left out"))
	}
	return errors.Join(errs...)
}
