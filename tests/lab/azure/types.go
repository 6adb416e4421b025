package azure

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Types are Microsoft's published request types: for extensions and configurations those that Bicep
// uses, which list every property, and for identities and roles the OpenAPI definitions.
type Types struct {
	// Dir holds the folders generated and specification.
	Dir string
}

// Check reports a property that a resource of some kind, such as extensions, does not have at an API
// version, or cannot be given, or has another type. Nil types allow everything.
func (t *Types) Check(kind, version string, body map[string]any) error {
	switch {
	case t == nil, kind == "storageaccounts", kind == "containers": // no types for storage are available
		return nil
	case kind == "extensions":
		return t.checkGenerated("kubernetesconfiguration_0", version, body)
	case kind == "fluxconfigurations":
		return t.checkGenerated("kubernetesconfiguration_2", version, body)
	case kind == "roleassignments":
		return t.checkDefinition("authorization/*/*/stable/"+version+"/authorization-RoleAssignmentsCalls.json", "RoleAssignmentProperties", body)
	case kind == "federatedidentitycredentials":
		return t.checkDefinition("msi/*/*/stable/"+version+"/ManagedIdentity.json", "FederatedIdentityCredentialProperties", body)
	default:
		return t.checkDefinition("msi/*/*/stable/"+version+"/ManagedIdentity.json", "UserAssignedIdentityProperties", body)
	}
}

func (t *Types) read(pattern string, into any) error {
	paths, _ := filepath.Glob(filepath.Join(t.Dir, pattern))
	if len(paths) != 1 {
		return fmt.Errorf("no published types at %s", pattern)
	}
	data, err := os.ReadFile(paths[0])
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (t *Types) checkDefinition(file, name string, body document) error {
	var specification struct {
		Definitions map[string]struct {
			Required   []string
			Properties map[string]struct{ ReadOnly bool }
		}
	}
	errs := []error{t.read("specification/"+file, &specification)}
	definition, given := specification.Definitions[name], at(body, "properties")
	for key := range given {
		if property, known := definition.Properties[key]; !known || property.ReadOnly {
			errs = append(errs, fmt.Errorf("properties.%s cannot be given", key))
		}
	}
	for _, key := range definition.Required {
		if given[key] == nil || given[key] == "" {
			errs = append(errs, fmt.Errorf("properties.%s is required", key))
		}
	}
	return errors.Join(errs...)
}

type typeRef struct {
	Ref string `json:"$ref"`
}

type generated []struct {
	Type                 string `json:"$type"`
	Literal              string `json:"value"`
	Body, ItemType       typeRef
	AdditionalProperties *typeRef
	Elements             []typeRef
	Properties           map[string]struct {
		Type  typeRef
		Flags int
	}
}

func (t *Types) checkGenerated(folder, version string, body document) error {
	var types generated
	if err := t.read("generated/"+folder+"/*/"+version+"/types.json", &types); err != nil {
		return err
	}
	for _, resource := range types {
		if resource.Type == "ResourceType" {
			return types.check(resource.Body, "body", body)
		}
	}
	return errors.New("the published types hold no resource")
}

func (g generated) index(ref typeRef) (i int) {
	_, _ = fmt.Sscanf(ref.Ref, "#/%d", &i)
	return i
}

func (g generated) check(ref typeRef, path string, value any) error {
	const readOnly = 2
	t := g[g.index(ref)]
	var errs []error
	switch value := value.(type) {
	case document:
		for key, inner := range value {
			if property, known := t.Properties[key]; known && property.Flags&readOnly == 0 {
				errs = append(errs, g.check(property.Type, path+"."+key, inner))
			} else if t.AdditionalProperties != nil && key != "" {
				errs = append(errs, g.check(*t.AdditionalProperties, path+"."+key, inner))
			} else {
				errs = append(errs, fmt.Errorf("%s.%s cannot be given", path, key))
			}
		}
		return errors.Join(append(errs, mustBe(t.Type == "ObjectType", path, value))...)
	case []any:
		for _, item := range value {
			errs = append(errs, g.check(t.ItemType, path+"[]", item))
		}
		return errors.Join(append(errs, mustBe(t.Type == "ArrayType", path, value))...)
	case string: // a union also allows any text, but the service knows only the listed ones
		listed := slices.ContainsFunc(append(t.Elements, ref), func(e typeRef) bool { return g[g.index(e)].Literal == value })
		return mustBe(t.Type == "StringType" || listed && value != "", path, value)
	case bool:
		return mustBe(t.Type == "BooleanType", path, value)
	default:
		return mustBe(t.Type == "IntegerType" && value != nil, path, value)
	}
}

func mustBe(fits bool, path string, value any) error {
	if !fits {
		return fmt.Errorf("%s cannot be %v", path, value)
	}
	return nil
}
