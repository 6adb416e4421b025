package azure

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Location is the location of every resource group.
const Location = "westeurope"

// scope is a template in a resource group or a subscription, with its parameters.
type scope struct {
	id                   string
	template, parameters document
}

// expand returns the resources that a deployment's properties stand for, in the template's order. It supports
// conditions, modules and the most common functions.
func expand(id string, properties document) (resources []document, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			message, expected := cause.(invalid)
			err = errors.New(string(message))
			if !expected {
				panic(cause)
			}
		}
	}()
	return (&scope{id, at(properties, "template"), at(properties, "parameters")}).resources(), nil
}

func (s *scope) parameter(name string) any {
	given := at(clone(s.parameters), name)
	if reference, refers := given["reference"].(document); refers {
		return fmt.Sprint("value-of-", reference["secretName"])
	} else if value, has := given["value"]; has {
		return value
	}
	declared, _ := at(s.template, "parameters")[name].(document)
	if value, has := declared["defaultValue"]; has || declared["nullable"] == true {
		return s.value(value)
	}
	return fail("The value for the template parameter '%s' is not provided.", name)
}

func (s *scope) resources() (all []document) {
	schema, _ := s.template["$schema"].(string)
	if strings.Contains(schema, "subscriptionDeploymentTemplate") == strings.Contains(strings.ToLower(s.id), "/resourcegroups/") {
		fail("The template's schema is not for this scope.")
	}
	for name := range s.parameters {
		if at(s.template, "parameters")[name] == nil {
			fail("The template parameter '%s' is not in the template.", name)
		}
	}
	listed, _ := s.template["resources"].([]any)
	if named, isObject := s.template["resources"].(document); isObject {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			listed = append(listed, named[name])
		}
	}
	for _, item := range listed {
		raw, _ := item.(document)
		switch {
		case s.value(raw["condition"]) == false || raw["existing"] == true:
		case raw["copy"] != nil:
			fail("The lab's stand-in does not evaluate loops.")
		case raw["type"] == "Microsoft.Resources/deployments":
			module := scope{s.id, at(raw, "properties", "template"), s.value(at(raw, "properties", "parameters")).(document)}
			if group := raw["resourceGroup"]; group != nil {
				module.id = s.resourceID("Microsoft.Resources/resourceGroups", fmt.Sprint(s.value(group)))
			}
			all = append(all, module.resources()...)
		default:
			resource := s.value(raw).(document)
			resource["id"] = s.resourceID(fmt.Sprint(resource["type"]), fmt.Sprint(resource["name"]))
			delete(resource, "dependsOn")
			delete(resource, "condition")
			all = append(all, resource)
		}
	}
	return all
}

func (s *scope) resourceID(kind, name string) string {
	if kind == "Microsoft.Resources/resourceGroups" {
		return strings.Join(strings.Split(s.id, "/")[:3], "/") + "/resourceGroups/" + name
	}
	kinds, names := strings.Split(strings.TrimSuffix(kind, "/"), "/"), strings.Split(name, "/")
	if len(kinds) != len(names)+1 {
		fail("The resource '%s' of type '%s' has incorrect segment lengths.", name, kind)
	}
	id := s.id + "/providers/" + kinds[0]
	for i, name := range names {
		id += "/" + kinds[i+1] + "/" + name
	}
	return id
}
