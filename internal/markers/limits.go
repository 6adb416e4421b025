package markers

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 200
	// Aliases may add aliasFactor times a file's size to it, and aliasBytes more.
	aliasFactor = 10
	aliasBytes  = 1 << 20
)

var (
	errTooDeep   = fmt.Errorf("nested more than %d levels deep; flatten it, and check that no anchor contains an alias of itself", maxDepth)
	errAliasBomb = errors.New("aliases expand the file to more than ten times its size; use fewer aliases")
)

// limits enforces the depth and alias limits on the documents of one file. Each alias uses up the allowance by the
// size of the value that it refers to. Measuring stops when the allowance runs out, so an alias bomb is never
// fully traversed.
type limits struct {
	allowance int
	inAliases int
	err       error
	line      int
}

func newLimits(f *File) *limits { return &limits{allowance: aliasBytes + aliasFactor*len(f.Text)} }

func (l *limits) measure(n *yaml.Node, depth int) {
	if l.inAliases > 0 {
		l.allowance -= len(n.Value) + len(": ")
	} else if l.err == nil {
		l.line = n.Line
	}
	switch {
	case l.err != nil:
	case depth > maxDepth:
		l.err = errTooDeep
	case l.allowance < 0:
		l.err = errAliasBomb
	case n.Kind == yaml.AliasNode:
		l.inAliases++
		l.measure(n.Alias, depth)
		l.inAliases--
	default:
		for _, child := range n.Content {
			l.measure(child, depth+1)
		}
	}
}
