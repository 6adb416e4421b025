package predict

import (
	"reflect"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// A fleet's plan looks at every object for every cluster, and most of them do not change. These types keep that cheap.

// objectIndex holds the objects of a build by an ID. Several Kustomizations may apply the same one.
type objectIndex map[string][]*object.Built

func newObjectIndex(objects []object.Built, idOf func(*object.Manifest) string) objectIndex {
	index := make(objectIndex, len(objects))
	pointers := make([]*object.Built, len(objects)) // one allocation for all the lists that have one item
	for i := range objects {
		pointers[i] = &objects[i]
		id := idOf(objects[i].Manifest)
		if others, exists := index[id]; exists {
			index[id] = append(others, pointers[i])
		} else {
			index[id] = pointers[i : i+1 : i+1]
		}
	}
	return index
}

// last returns the last object with an ID, or a zero one.
func (index objectIndex) last(id string) object.Built {
	if all := index[id]; len(all) > 0 {
		return *all[len(all)-1]
	}
	return object.Built{}
}

// objectIndexes makes each build's index by object.IDOf once. It knows a build by its first object.
type objectIndexes map[*object.Built]objectIndex

func (indexes objectIndexes) of(build diff.Result) objectIndex {
	if len(build.Objects) == 0 {
		return nil
	}
	key := &build.Objects[0]
	if indexes[key] == nil {
		indexes[key] = newObjectIndex(build.Objects, object.IDOf)
	}
	return indexes[key]
}

// alikeAppliers says, for a pair of Kustomizations, whether they add the same labels and annotations to an object.
type alikeAppliers map[[2]*object.Manifest]bool

// isAppliedAlike reports whether two builds share an object's manifest, and Flux would apply it in the same way for both.
func (alike alikeAppliers) isAppliedAlike(was, now object.Built) bool {
	if was.Manifest != now.Manifest {
		return false
	}
	pair := [2]*object.Manifest{was.By, now.By}
	isAlike, isKnown := alike[pair]
	if !isKnown {
		isAlike = object.RefOf(was.By) == object.RefOf(now.By) &&
			reflect.DeepEqual(object.KustomizationSpecOf(was.By).CommonMetadata, object.KustomizationSpecOf(now.By).CommonMetadata)
		alike[pair] = isAlike
	}
	return isAlike
}
