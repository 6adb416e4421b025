package portal

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// operation documents a route.
type operation struct {
	id, summary string
	parameters  []parameter
	// body and response are the types of the JSON bodies. A response that is not JSON has a mediaType instead.
	body, response reflect.Type
	mediaType      string
}

type parameter struct{ name, in, kind, description string }

// object is a part of the document, which is encoded and never read back.
type object = map[string]any

var errorDescriptions = map[string]string{
	"400": "The request is malformed",
	"404": "There is no such fleet or cluster",
	"409": "The request conflicts with the run's state, as a stale approval or plan does, or there is nothing to roll back",
	"413": "The body is too large",
	"422": "The request or the fleet is invalid, or a pre-check failed. Nothing was changed",
	"429": "Too many event streams are open",
	"500": "The run record, a source or a cluster cannot be reached",
	"503": "The portal is stopping",
}

// openAPI generates the OpenAPI document from the routes and their types, so that it is never out of date.
func (c call) openAPI() {
	schemas := jsonschema.Definitions{}
	content := func(t reflect.Type, allowUnknownFields bool) object {
		reflector := jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: allowUnknownFields, Namer: schemaName}
		schema := reflector.ReflectFromType(t)
		maps.Copy(schemas, schema.Definitions)
		return object{"application/json": object{"schema": object{"$ref": schema.Ref}}}
	}
	errorContent := content(reflect.TypeFor[refusal](), true)
	content(reflect.TypeFor[rollout.Entry](), true) // adds the schema of the event stream's data

	paths := object{}
	for _, r := range routeTable() {
		if r.doc == nil {
			continue
		}
		response := object{r.doc.mediaType: object{}}
		if r.doc.response != nil {
			response = content(r.doc.response, true)
		}
		responses := object{"200": object{"description": "Success", "content": response}}
		described := object{"operationId": r.doc.id, "summary": r.doc.summary, "responses": responses, "parameters": parametersOf(r)}
		if r.doc.body != nil {
			described["requestBody"] = object{"content": content(r.doc.body, false)}
		}
		if r.role == anyone {
			described["security"] = []object{}
			responses["503"] = object{"description": errorDescriptions["503"], "content": object{"text/plain": object{}}}
		} else {
			described["description"] = "Requires the role " + string(r.role) + "."
			responses["401"] = object{"description": "The request is not authenticated", "content": object{"text/plain": object{}}}
			responses["403"] = object{
				"description": "The caller lacks the role or may not approve their own run, or the request is cross-origin",
				"content":     object{"text/plain": object{}, "application/json": errorContent["application/json"]},
			}
			for status, meaning := range errorDescriptions {
				responses[status] = object{"description": meaning, "content": errorContent}
			}
		}
		paths[r.path] = object{strings.ToLower(r.method): described}
	}
	document, _ := json.MarshalIndent(object{ // it holds only text and schemas
		"openapi": "3.1.0", "info": object{"title": "fluxfleet", "version": "1"}, "servers": []object{{"url": "."}}, "paths": paths,
		"security":   []object{{"token": []string{}}},
		"components": object{"schemas": schemas, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}, "", "  ")
	c.w.Header().Set("Content-Type", "application/json")
	_, _ = c.w.Write(bytes.ReplaceAll(document, []byte("#/$defs/"), []byte("#/components/schemas/")))
}

// schemaName names a type's schema. The types of two packages get that of their package too, because they repeat other names.
func schemaName(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	switch path.Base(t.PkgPath()) {
	case "overview":
		return "Overview" + strings.TrimPrefix(name, "Overview")
	case "health":
		return "Health" + name
	default:
		return name
	}
}

func parametersOf(r route) []object {
	all := []object{}
	if strings.HasPrefix(r.path, apiPath) {
		all = append(all, object{"name": "fleet", "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, p := range r.doc.parameters {
		all = append(all, object{"name": p.name, "in": p.in, "description": p.description, "schema": object{"type": p.kind}})
	}
	return all
}
