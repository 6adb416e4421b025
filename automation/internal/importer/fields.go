package importer

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
)

// take removes a field and returns its value. The fields that remain at the end are those that the import
// does not support.
func take(from settings, keys ...string) any {
	for _, key := range keys[:len(keys)-1] {
		from, _ = from[key].(settings)
	}
	last := keys[len(keys)-1]
	value := from[last]
	delete(from, last)
	return value
}

// fields consumes a copy of an object's spec. It reports to its entry each field that has the wrong type
// or is never read.
type fields struct {
	entry *entry
	// owner is the object's name in messages.
	owner string
	spec  settings
}

func (e *entry) fieldsOf(o *object) fields {
	spec, _ := o.DeepCopy().Object["spec"].(settings)
	return fields{entry: e, owner: manifest.Name(o), spec: spec}
}

// takeAs removes the field at a dotted path, and decodes it into a typed value if it is set.
func (f fields) takeAs(field string, into any) {
	value := take(f.spec, strings.Split(field, ".")...)
	if value == nil {
		return
	}
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		f.entry.fail("%s has a spec.%s that cannot be read (%v); correct it, and import again", f.owner, field, err)
	}
}

func (f fields) text(field string) string {
	var value string
	f.takeAs(field, &value)
	return value
}

func (f fields) isTrue(field string) bool {
	var value bool
	f.takeAs(field, &value)
	return value
}

// move moves fields into a map of the fleet file, and returns that map. Each field is given as its dotted
// path in the spec. Its key in the map is the path's last element, unless the path has the prefix "KEY=".
func (f fields) move(into settings, moves ...string) settings {
	for _, move := range moves {
		key, field, renamed := strings.Cut(move, "=")
		if !renamed {
			field = move
			key = move[strings.LastIndex(move, ".")+1:]
		}
		value := take(f.spec, strings.Split(field, ".")...)
		if value != nil {
			into[key] = value
		}
	}
	return into
}

// rejectRemaining reports each field that has not been taken, unless it is empty or false.
func (f fields) rejectRemaining() {
	rest := setPaths(f.spec, "spec", 2)
	slices.Sort(rest)
	for _, field := range rest {
		f.entry.fail("%s has %s, which the fleet file cannot express; stop using it, and import again", f.owner, field)
	}
}

// setPaths returns the paths of the values that are set. Below depth levels, it returns the parent's path instead.
func setPaths(value any, at string, depth int) []string {
	inner, isMap := value.(settings)
	list, isList := value.([]any)
	isUnset := value == nil || value == false || value == "" || (isList && len(list) == 0)
	if isUnset {
		return nil
	}
	if !isMap {
		return []string{at}
	}
	var paths []string
	for key, value := range inner {
		paths = append(paths, setPaths(value, at+"."+key, depth-1)...)
	}
	if depth <= 0 && len(paths) > 0 {
		return []string{at}
	}
	return paths
}
