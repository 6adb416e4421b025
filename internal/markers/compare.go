package markers

import (
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Compare reports where committed files are out of date. It compares them with what Apply would produce from
// freshly generated files, with the committed files as the previous ones. It compares objects by their data
// and markers, and ignores their order, their formatting and which file they are in.
func Compare(committed, generated []File) (stale problem.List, err error) {
	var problems problem.List
	earlier := readPrevious(committed, &problems)
	wanted := normalisedObjects(generated, &problems, earlier.carryInto)
	have := normalisedObjects(committed, &problems, func(object) {})
	if len(problems) > 0 {
		// The committed files are parsed twice.
		return nil, problems.Distinct()
	}

	partners, paired := pairObjects(have, wanted)
	for _, o := range have {
		partner, exists := partners[o.root]
		if !exists {
			o.fail(o.root, "it is no longer generated; remove it")
			continue
		}
		if found := firstDifference(o.root, partner.root); found != nil {
			o.fail(found.node, "%s differs from the generator's output; regenerate the file", found)
		}
	}
	for _, o := range wanted {
		if !paired[o.root] {
			o.fail(o.root, "it is generated, but is missing from the files; regenerate them")
		}
	}
	return problems, nil
}

// pairObjects matches existing objects with wanted objects of the same identity. It returns the partner of each
// existing object, and the set of wanted objects that were paired. Both are keyed by the object's root node.
func pairObjects(have, wanted []object) (partners map[*yaml.Node]object, paired map[*yaml.Node]bool) {
	partners = map[*yaml.Node]object{}
	paired = map[*yaml.Node]bool{}
	// Several overlays can contain the same object, so objects in files of the same name are paired first.
	byFileAndIdentity := func(o object) place { return place{object: o.identity(), file: o.file.stem()} }
	byIdentity := func(o object) place { return place{object: o.identity()} }
	for _, placeOf := range []func(object) place{byFileAndIdentity, byIdentity} {
		unpaired := map[place][]object{}
		for _, o := range wanted {
			if !paired[o.root] {
				unpaired[placeOf(o)] = append(unpaired[placeOf(o)], o)
			}
		}
		for _, o := range have {
			at := placeOf(o)
			_, hasPartner := partners[o.root]
			if hasPartner || len(unpaired[at]) == 0 {
				continue
			}
			partner := unpaired[at][0]
			unpaired[at] = unpaired[at][1:]
			partners[o.root] = partner
			paired[partner.root] = true
		}
	}
	return partners, paired
}

// normalisedObjects returns the files' objects with their annotations applied, and without the empty metadata that
// Flux's rewrite removes. It calls change on each of them.
func normalisedObjects(files []File, problems *problem.List, change func(object)) (objects []object) {
	for _, f := range files {
		if !f.holdsManifests() {
			continue
		}
		for o := range f.objects(problems) {
			if o.root != o.roots[0] { // the items of a List may share nodes
				o.root = clone(o.root, map[*yaml.Node]*yaml.Node{})
			}
			o.applyDeclarations()
			o.removeEmptyMetadata()
			change(o)
			objects = append(objects, o)
		}
	}
	return objects
}
