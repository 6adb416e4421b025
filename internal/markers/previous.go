package markers

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// markedField is a field that has a marker, with the keys that identify it across runs of a generator.
type markedField struct {
	field
	marker marker
	// exact is the field's full location. loose leaves out the file and the list indexes, which may change.
	exact, loose place
	// repository is the repository of the image that the field belongs to. It is empty if unknown.
	repository string
}

// place is the location of a marked field. Parts that are left empty make it match more loosely.
type place struct {
	object     identity
	file, path string
	marker     marker
}

// field returns the place without its file and marker.
func (p place) field() place { return place{object: p.object, path: p.path} }

func (o object) markedFields() iter.Seq[markedField] {
	return func(yield func(markedField) bool) {
		var fields []markedField
		id := o.identity()
		known := repositories{marked: map[marker]string{}, siblings: map[*yaml.Node]map[string]field{}}
		for at, f := range walk(o.root) {
			text := markerOn(f.value)
			if text == "" {
				continue
			}
			if m, err := parseMarker(text); err == nil {
				named := slices.DeleteFunc(slices.Clone(at), func(s step) bool { return index.MatchString(s.key) })
				fields = append(fields, markedField{field: f, marker: m, exact: place{id, "/" + o.file.stem(), at.String(), m}, loose: place{id, "", named.String(), m}})
				if !m.isVersion() {
					known.marked[m.whole()] = repositoryOf(f.value.Value)
				}
			}
		}
		for _, f := range fields {
			f.repository = known.of(f)
			if !yield(f) {
				return
			}
		}
	}
}

// previous holds the marked values of earlier output.
type previous struct {
	values map[place]*earlierValue
	// markers holds each field's previous marker, so that a change of policy can be reported.
	markers map[place]marker
	notes   problem.List
}

type earlierValue struct {
	text, repository, origin string
	style                    yaml.Style
	// conflict is the origin of a different value for the same place, if there is one.
	conflict string
}

func readPrevious(files []File, problems *problem.List) *previous {
	p := &previous{values: map[place]*earlierValue{}, markers: map[place]marker{}}
	for _, f := range files {
		if f.holdsManifests() && strings.Contains(f.Text, markerKey) {
			for o := range f.objects(problems) {
				p.add(o)
			}
		}
	}
	if len(p.values) == 0 && len(files) > 0 {
		p.notes.Add(nil, "the previous files hold no markers, so no image is carried over")
	}
	return p
}

func (p *previous) add(o object) {
	for f := range o.markedFields() {
		// Flux writes an empty string only for a digest. Any other empty value is a placeholder.
		if textAt(f.value) == "" && f.marker.part != digestPart {
			continue
		}
		value := earlierValue{text: textAt(f.value), style: f.value.Style, repository: f.repository, origin: fmt.Sprintf("%s:%d", o.file.Path, o.linesBefore+f.value.Line)}
		p.markers[f.exact.field()] = f.marker
		for _, at := range []place{f.exact, f.loose} {
			if first := p.values[at]; first == nil {
				p.values[at] = new(value)
			} else if first.text != value.text {
				first.conflict = value.origin
			}
		}
	}
}

// carryInto sets an object's marked fields to their previous values.
func (p *previous) carryInto(o object) {
	if len(p.values) == 0 {
		return
	}
	for f := range o.markedFields() {
		earlier := cmp.Or(p.values[f.exact], p.values[f.loose])
		switch {
		case earlier == nil:
			if old, wasMarked := p.markers[f.exact.field()]; wasMarked {
				p.notes = append(p.notes, o.problem(f.value, "%s is not carried over, since its policy changed from %s to %s", f.exact.path, old, f.marker))
			}
		case earlier.conflict != "":
			o.fail(f.value, "%s had one value at %s, and another at %s; give only the previous files that correspond to this output", f.exact.path, earlier.origin, earlier.conflict)
		case !sameRepository(earlier.repository, f.repository):
			p.notes = append(p.notes, o.problem(f.value, "%s is not carried over, since its repository changed from %s to %s", f.exact.path, earlier.repository, f.repository))
		case earlier.text != f.value.Value:
			// Flux never removes quotes that it has added. Keep them too, so that regenerating does not change the file.
			f.value.Style = cmp.Or(earlier.style&quotedStyles, f.value.Style)
			f.setString(earlier.text)
		}
	}
}
