package stacks

import (
	"maps"
	"reflect"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// ReuseRenderOf spares a run of the sync stack's program, if another description has had one and differs only in the commits and
// digests that its sources are pinned to. That is the usual difference between two releases. It relies on the components to
// copy a revision into one field, and to derive nothing from it.
func (r *Resolved) ReuseRenderOf(other *Resolved) {
	if r.syncStack == nil || other.syncStack == nil || r.Name != other.Name || !maps.Equal(r.secretPaths, other.secretPaths) {
		return
	}
	moves, differsOnlyInRevisions := other.literal.movesTo(r.literal)
	registered, isDone := other.syncStack.get()
	if !differsOnlyInRevisions || !isDone {
		return
	}
	moved := make([]registration, len(registered))
	for i, one := range registered {
		one.inputs = moves.apply(resource.NewProperty(one.inputs)).ObjectValue()
		moved[i] = one
	}
	for _, m := range moves {
		if m.fields != m.syncs { // a value or another sync has the same text
			return
		}
	}
	r.syncStack.set(moved)
}

// moves are changes of revisions, by the old one.
type moves map[string]*move

type move struct {
	to string
	// syncs counts those that make this move, and fields those in which apply has made it.
	syncs, fields int
}

// movesTo returns the changes of revisions that turn a description into another, and whether those are all of its changes.
func (c Cluster) movesTo(other Cluster) (moves, bool) {
	all := moves{}
	syncs := gitops.Syncs{}
	for name, sync := range c.Syncs {
		var from, to string
		switch target := other.Syncs[name]; {
		case sync.Git != nil && target.Git != nil:
			from, to = sync.Git.Commit, target.Git.Commit
			sync.Git = new(*sync.Git)
			sync.Git.Commit = to
		case sync.OCI != nil && target.OCI != nil:
			from, to = sync.OCI.Digest, target.OCI.Digest
			sync.OCI = new(*sync.OCI)
			sync.OCI.Digest = to
		}
		syncs[name] = sync
		if from == to {
			continue
		}
		if all[from] == nil {
			all[from] = &move{to: to}
		}
		all[from].syncs++
		if len(from) != len(to) || from+to != strings.ToLower(from+to) || all[from].to != to {
			return nil, false
		}
	}
	c.Syncs = syncs
	return all, reflect.DeepEqual(c, other)
}

// apply returns a copy of a resource's inputs with the new revisions.
func (all moves) apply(v resource.PropertyValue) resource.PropertyValue {
	switch {
	case v.IsString() && all[v.StringValue()] != nil:
		m := all[v.StringValue()]
		m.fields++
		return resource.NewProperty(m.to)
	case v.IsObject():
		fields := make(resource.PropertyMap, len(v.ObjectValue()))
		for key, field := range v.ObjectValue() {
			fields[key] = all.apply(field)
		}
		return resource.NewProperty(fields)
	default: // no list and no secret holds a source's revision
		return v
	}
}
