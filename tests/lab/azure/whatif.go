package azure

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// whatIf reproduces the service's known faults: it reports what the service added as removed, gives secrets in the
// clear, and answers 200 when it has failed.
func (a *ARM) whatIf(scope string, properties document) document {
	resources, err := expand(scope, properties)
	if err != nil {
		return document{"status": "Failed", "error": document{"code": "InvalidTemplate", "message": err.Error()}}
	}
	changes, others := []any{}, a.IDs(scope+"/providers/microsoft.app/containerapps/")
	for _, after := range resources {
		id := strings.ToLower(after["id"].(string))
		others = slices.DeleteFunc(others, func(other string) bool { return other == id || !isApp(other) })
		change := document{"resourceId": after["id"], "changeType": "Create", "after": after}
		if before := a.visible(id); before != nil {
			for _, key := range []string{"id", "name", "type", "apiVersion"} {
				before[key] = after[key]
			}
			for _, readOnly := range []string{"provisioningState", "latestRevisionName", "latestReadyRevisionName"} {
				delete(at(before, "properties"), readOnly)
			}
			at(after, "properties") // creates the map if it is missing
			// What-if reports a property that reads at this API version do not have.
			if isApp(id) {
				at(before, "properties")["runningStatus"] = "Running"
			}
			change["before"], change["changeType"] = before, "NoChange"
			if delta := differences("", before, after); len(delta) > 0 {
				change["delta"], change["changeType"] = delta, "Modify"
			}
		}
		changes = append(changes, change)
	}
	for _, id := range others {
		changes = append(changes, document{"resourceId": id, "changeType": "Ignore"})
	}
	return document{"status": "Succeeded", "properties": document{"changes": changes}}
}

// differences joins the paths through objects with dots, and nests those through arrays.
func differences(path string, before, after any) (delta []any) {
	oldObject, wasObject := before.(document)
	newObject, isObject := after.(document)
	oldItems, wasArray := before.([]any)
	newItems, isArray := after.([]any)
	switch {
	case reflect.DeepEqual(before, after), after == nil && wasObject && len(oldObject) == 0:
	case wasObject && (isObject || after == nil && path == "properties.configuration"):
		keys := slices.Concat(slices.Collect(maps.Keys(oldObject)), slices.Collect(maps.Keys(newObject)))
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			delta = append(delta, differences(strings.TrimPrefix(path+"."+key, "."), oldObject[key], newObject[key])...)
		}
	case before == nil:
		return []any{document{"path": path, "propertyChangeType": "Create", "after": after}}
	case after == nil:
		return []any{document{"path": path, "propertyChangeType": "Delete", "before": before}}
	case wasArray && isArray:
		for i := range max(len(oldItems), len(newItems)) {
			before, after := itemAt(oldItems, i), itemAt(newItems, i)
			if _, isObject := before.(document); !isObject || after == nil {
				delta = append(delta, differences(strconv.Itoa(i), before, after)...)
			} else if children := differences("", before, after); len(children) > 0 {
				delta = append(delta, document{"path": strconv.Itoa(i), "propertyChangeType": "Modify", "children": children})
			}
		}
		return []any{document{"path": path, "propertyChangeType": "Array", "children": delta}}
	default:
		return []any{document{"path": path, "propertyChangeType": "Modify", "before": before, "after": after}}
	}
	return delta
}

func itemAt(items []any, i int) any {
	if i < len(items) {
		return items[i]
	}
	return nil
}
