// Package secrettrace works out which properties of which resources a deployment writes secrets to. It analyses
// the template's expressions and never a secret's value, so the result holds for a secret of any length, after a
// function has transformed it, and after it has been rotated.
package secrettrace

import (
	"path"
	"slices"
	"strings"
)

// anyStep in a Place's path matches any key or index.
const anyStep = "*"

// Place is a property that holds a secret, including everything nested in it. It is part of the agent's stored
// state. Its fields are in lower case, and an empty field matches anything.
type Place struct {
	// Type and Name are the last two segments of the resource's ID, such as containerapps and shop.
	Type string `json:"type,omitempty"`
	Name string `json:"name,omitempty"`
	// Path has dots between its steps, and * for every index, since the items of a list can move.
	Path string `json:"path,omitempty"`
	// Item is the entry's name, if the property is the value in a list of name/value pairs such as env.
	Item string `json:"item,omitempty"`
}

// Places is a set of places.
type Places []Place

// CommonPlaces returns the properties in which apps and jobs usually receive secrets. It is the fallback for a
// deployment whose template is not known.
func CommonPlaces() Places {
	var places Places
	for _, containers := range []string{"containers", "initcontainers"} {
		for _, property := range []string{"env.*.value", "args", "command"} {
			places = append(places, Place{Path: "properties.template." + containers + ".*." + property})
		}
	}
	return places
}

// With returns the union of two sets, and changes neither.
func (all Places) With(more Places) Places {
	var union Places
	seen := map[Place]bool{}
	for _, place := range slices.Concat(all, more) {
		if !seen[place] {
			seen[place] = true
			union = append(union, place)
		}
	}
	return union
}

// Cover reports whether a property of a resource is at or below one of the places. Item is the name of the
// property's name/value pair, or empty if there is none or it is not known.
func (all Places) Cover(resourceID, property, item string) bool {
	id := strings.ToLower(resourceID)
	kind, name := path.Base(path.Dir(id)), path.Base(id)
	steps := strings.Split(strings.ToLower(property), ".")
	return slices.ContainsFunc(all, func(p Place) bool {
		isItem := item == "" || matches(p.Item, strings.ToLower(item))
		return matches(p.Type, kind) && matches(p.Name, name) && isItem && startsWith(steps, p.Path)
	})
}

func matches(field, text string) bool { return field == "" || field == text }

func startsWith(steps []string, pattern string) bool {
	if pattern == "" {
		return true
	}
	for i, step := range strings.Split(pattern, ".") {
		if i == len(steps) || (step != anyStep && step != steps[i]) {
			return false
		}
	}
	return true
}
