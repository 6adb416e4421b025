package ownership

import (
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// A fleet's plan looks at every object for every cluster, and most of them do not change. These types keep that cheap.

// Index holds the objects of a build by an ID. Several Kustomizations may apply the same one.
type Index map[string][]*object.Built

func newIndex(objects []object.Built, idOf func(*object.Manifest) string) Index {
	index := make(Index, len(objects))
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

// Last returns the last object with an ID, or a zero one.
func (index Index) Last(id string) object.Built {
	if all := index[id]; len(all) > 0 {
		return *all[len(all)-1]
	}
	return object.Built{}
}

// Indexes makes each build's index by object.IDOf once. It knows a build by its first object.
type Indexes map[*object.Built]Index

// Of returns a build's index.
func (indexes Indexes) Of(build diff.Result) Index {
	if len(build.Objects) == 0 {
		return nil
	}
	key := &build.Objects[0]
	if indexes[key] == nil {
		indexes[key] = newIndex(build.Objects, object.IDOf)
	}
	return indexes[key]
}
